"""PRTT's speed against DETR-R50 from `transformers`, its peak memory, and the time of each stage.

python benchmarks/speed PHOTOS [--clip VIDEO] [--labels FILE] [--only ratios stages ...]
"""

import argparse
import tempfile
from pathlib import Path

from prtt import Detector  # noqa: F401 (before PyTorch, as in the README, so that it sets how idle threads wait)

# isort: split
import commands
import gpu
import photos
import scaling
import stages
import torch
import training_step
import video
from setting import Setting

from prtt.media.images import IMAGE_SUFFIXES
from prtt.runtime.openvino_runtime import import_openvino

MEASUREMENTS = {
    "ratios": photos.ratios,
    "given-and-typed": photos.given_and_typed,
    "batches": gpu.batches,
    "agreement": gpu.agreement,
    "stages": stages.stages,
    "extremes": photos.extremes,
    "start": commands.start,
    "training": training_step.training_step,
    "frames": video.frames,
    "long-clip": video.long_clip,
    "folder-rate": commands.folder_rate,
    "folder-memory": commands.folder_memory,
    "tenfold-python": scaling.functions,
    "tenfold-commands": scaling.commands,
}
NEEDS = {"frames": ["clip"], "long-clip": ["clip"], "training": ["labels"]}
NEEDS |= {name: ["clip", "labels"] for name in ("tenfold-python", "tenfold-commands")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path, help="a folder of photos of people, of mixed sizes")
    parser.add_argument("--only", nargs="+", choices=MEASUREMENTS, metavar="ROW", help=", ".join(MEASUREMENTS))
    parser.add_argument("--count", type=int, default=30, help="how many photos to time")
    parser.add_argument("--folder-size", type=int, default=2000)
    parser.add_argument("--clip", type=Path, help="a video of a few seconds")
    parser.add_argument("--labels", type=Path, help="V-COCO labels with their photos")
    parser.add_argument("--model", type=Path)
    parser.add_argument("--device", default="cpu")
    given = parser.parse_args()
    found = sorted(path for path in given.photos.glob("*") if path.suffix.lower() in IMAGE_SUFFIXES)
    if not found or given.count < 1 or given.folder_size < 20:
        parser.error("give a folder with photos, a count of at least 1 and a folder size of at least 20")
    lacking = {name for name, options in NEEDS.items() if not all(getattr(given, option) for option in options)}
    for name in lacking.intersection(given.only or ()):
        parser.error(f"{name} needs --{' and --'.join(NEEDS[name])}")
    left_out = lacking | ({"batches", "agreement"} if given.device == "cpu" else {"stages"})

    if given.device.startswith("cuda"):
        processor = torch.cuda.get_device_name(given.device)
    else:
        processor = import_openvino().Core().get_property("CPU", "FULL_DEVICE_NAME").strip()
    print(f"{processor}; {torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads")
    with tempfile.TemporaryDirectory() as scratch:
        setting = Setting(
            found, given.count, given.folder_size, given.model, given.device, given.clip, given.labels, Path(scratch)
        )
        for name in given.only or [name for name in MEASUREMENTS if name not in left_out]:
            MEASUREMENTS[name](setting)


if __name__ == "__main__":
    main()

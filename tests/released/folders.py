"""Model folders as release 0.2.0 wrote them, rebuilt from what is stored here. Nothing here uses the present code.

Each `predictions.jsonl` is what 0.2.0 gave for that folder on matplotlib's sample portrait, by

    prtt predict grace_hopper.jpg --model FOLDER --fp32 --threshold 0 --top-k 30 --jsonl predictions.jsonl

Never record them again with a later release.
"""

import shutil
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file, save_file

HERE = Path(__file__).parent
_HUB_NAMES = {
    "network.detr.encoder.resnet.": "model.backbone.conv_encoder.model.",
    "network.detr.encoder.input_projection.": "model.input_projection.",
    "network.detr.decoder.queries": "model.query_position_embeddings.weight",
    "network.detr.": "model.",
}


def write_folder(name, folder):
    folder.mkdir()
    shutil.copy(HERE / name / "config.json", folder)
    save_file({"shipped": _shipped, "finetuned": _finetuned, "paper": _paper}[name](), folder / "model.safetensors")
    return folder


def _shipped():
    return load_file(HERE / "shipped/model.safetensors")


def _finetuned():
    """Taught two verbs and a new object on copies of the portrait. Only the tensors that changed are stored."""
    kept = {name: tensor for name, tensor in _shipped().items() if not name.startswith("captions.")}
    return kept | load_file(HERE / "finetuned/changed.safetensors")


def _paper():
    """A real one has 84 MB, so its tensors are only listed, and filled with DETR's weights and seeded numbers."""
    commit = "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"
    detr = load_file(hf_hub_download("facebook/detr-resnet-50", "model.safetensors", revision=commit))
    random, tensors = np.random.RandomState(0), {}  # NumPy promises that this generator never changes
    for name, dtype, *sizes in map(str.split, (HERE / "paper/tensors.txt").read_text().splitlines()):
        shape = tuple(map(int, sizes))
        if prefix := next(filter(name.startswith, _HUB_NAMES), None):
            values = detr[name.replace(prefix, _HUB_NAMES[prefix])][: shape[0]]
        elif len(shape) > 1:
            values = random.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))
        else:
            values = random.uniform(-0.1, 0.1, shape) + name.endswith(("weight", "running_var"))
        tensors[name] = np.array(values, dtype)
    return tensors

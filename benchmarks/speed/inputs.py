"""Inputs of any size, made from the given photos, labels and clip."""

import math
import random
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
from PIL import Image, ImageCms, ImageOps
from setting import Setting

from prtt import Interaction, PartState, Result
from prtt.core.annotations import Dataset
from prtt.formats.coco import write_coco
from prtt.formats.datasets import read_dataset


@dataclass
class Inputs:
    setting: Setting

    def path(self, name: str) -> Path:
        """In a new, empty folder."""
        return Path(mkdtemp(dir=self.setting.scratch), name)

    def folder(self, count: int) -> Path:
        (folder := self.path("photos")).mkdir()
        for number, photo in enumerate(islice(cycle(self.setting.photos), count)):
            (folder / f"{number:06}{photo.suffix}").symlink_to(photo.resolve())
        return folder

    def image(self, megapixels: float) -> Image.Image:
        """With a camera's grain, since the time to decode depends on the size of the file."""
        height = round(1000 * math.sqrt(megapixels / 1.5))
        smooth = ImageOps.fit(Image.open(self.setting.sample[1]).convert("RGB"), (height * 3 // 2, height))
        grain = np.random.default_rng(0).integers(-8, 9, (height, smooth.width, 1), np.int16)
        return Image.fromarray((np.asarray(smooth, np.int16) + grain).clip(0, 255).astype(np.uint8))

    def photo(self, megapixels: float, suffix: str, profile: bool = False) -> Path:
        """With `profile`, it has a colour profile that must be applied, as a phone's photos do."""
        if suffix == ".heic":
            from pillow_heif import register_heif_opener

            register_heif_opener()
        srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
        other = srgb.replace("sRGB".encode("utf-16-be"), "Wide".encode("utf-16-be"))
        options = {"icc_profile": other} if profile else {}
        options |= {"quality": 60, "enc_params": {"preset": "ultrafast"}} if suffix == ".heic" else {"quality": 92}
        self.image(megapixels).save(path := self.path(f"photo{suffix}"), compress_level=1, **options)
        return path

    def clip(self, times: int) -> Path:
        import av

        source, target = self.setting.clip, self.path("clip.mkv")
        with av.open(source) as first, av.open(target, "w") as output:
            stream = output.add_stream_from_template(first.streams.video[0])
            for number in range(times):
                with av.open(source) as clip:
                    for packet in clip.demux(video=0):
                        if packet.dts is not None:
                            shift = number * round(clip.duration / av.time_base / packet.time_base)
                            packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                            output.mux(packet)
        return target

    def dataset(self, count: int) -> Dataset:
        """The labelled photos, over and over under new names."""
        given, photos = read_dataset(self.setting.labels), []
        (folder := self.path("images")).mkdir()
        for number, photo in enumerate(islice(cycle(given.photos), count)):
            photos.append(replace(photo, file_name=f"{number:012}.jpg", image_id=number))
            (folder / photos[-1].file_name).symlink_to(given.path_of(photo).resolve())
        return replace(given, photos=photos, image_dir=folder)

    def labels(self, count: int, part_states: bool = False) -> Path:
        dataset = self.dataset(count)
        for label in (label for photo in dataset.photos for label in photo.labels if part_states):
            label.part_states = ()
        write_coco(dataset, path := dataset.image_dir.with_name("labels.json"))
        return path

    def results(self, count: int, each: int = 30) -> list[Result]:
        """For `dataset`: its labels, with shifted boxes and random scores."""
        rng, results = random.Random(0), []
        for photo in self.dataset(count).photos:
            found = []
            for label in islice(cycle(photo.labels), each):
                thing = None if label.object is None else photo.instances[label.object]
                box = tuple(value + rng.uniform(-20, 20) for value in photo.instances[label.person].box)
                found.append(Interaction(box, thing and thing.box, thing and thing.category, label.verb, rng.random()))
            results.append(Result(photo.file_name, photo.width, photo.height, found))
        return results

    def predictions(self, count: int) -> Path:
        lines = (f"{result.to_json()}\n" for result in self.results(count))
        (path := self.path("results.jsonl")).write_text("".join(lines), encoding="utf-8")
        return path


def crowd(count: int, first_id: int | None = None) -> Result:
    """So many people, each with a cup, spread over 1500 x 1000 pixels. With `first_id` they are tracked."""
    rng, found = random.Random(0), []
    for number in range(count):
        x, y = rng.uniform(0, 1400), rng.uniform(0, 800)
        ids = () if first_id is None else (first_id + 2 * number, first_id + 2 * number + 1)
        hand = PartState("right_hand", "hold", 0.9, (x + 60, y + 90))
        boxes = (x, y, x + 70, y + 200), (x + 60, y + 80, x + 90, y + 110)
        found.append(Interaction(*boxes, "cup", "hold", rng.uniform(0.3, 1), (hand,), *ids))
    return Result("crowd.jpg", 1500, 1000, found)


def frames(count: int) -> list[Result]:
    """Five a second, of five people who make way for five others every ten seconds."""
    return [replace(crowd(5, 1 + 10 * (n // 50)), frame=n, time=n / 5) for n in range(count)]

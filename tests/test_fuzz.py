"""A damaged file gives something that the rest of the product can use, or a one-line PrttError."""

import shutil
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from PIL import Image, ImageCms

from prtt import Detector, PrttError
from prtt.formats.checks import check
from prtt.formats.coco import write_coco
from prtt.formats.datasets import read_dataset
from prtt.formats.detections import read_detections
from prtt.formats.merging import merge_redrawn
from prtt.formats.statistics import statistics
from prtt.media.images import image_size, read_image
from prtt.model.folder import SHIPPED
from prtt.nn.resizing import to_pixels
from prtt.training.recipes import load_recipe
from tests.formats.samples import FILES, content, save_photo, write
from tests.fuzzing import fuzz

RECIPE = """\
recipe = "paper-vcoco-r50"
val_share = 0.1
model.dropout = 0
model.pair_stage.test_size = [400, 600]

[schedule]
epochs = 80
learning_rate = 2e-4
precision = "bf16"
"""


@pytest.mark.parametrize("name", FILES)
def test_labels(tmp_path, name):
    path = write(tmp_path, name)

    def use(dataset):
        check([path], "test")
        write_coco(merge_redrawn(dataset), tmp_path / "out.json")
        assert statistics(dataset).verbs.keys() == set(read_dataset(tmp_path / "out.json").verbs)

    assert fuzz(path, lambda path: read_dataset(path, "test"), use)["refused"] > 20


@pytest.mark.parametrize("name", ["boxes.json", "results.json", "predictions.jsonl", "data.yaml", "train/labels/a.txt"])
def test_detections(tmp_path, name):
    photo, boxes = save_photo(tmp_path / "train/images/a.jpg", size=(320, 240)), content("ours.json")
    boxes["images"][0]["file_name"] = "a.jpg"
    boxes["annotations"][1] |= {"score": 0.5, "attributes": {"rotation": 0, "track_id": 3}}
    line = content("predictions.jsonl") | {
        "instances": [{"box": [1, 2, 30, 40], "name": "person", "score": 1, "id": 2}]
    }
    files = {"boxes.json": boxes, "results.json": boxes["annotations"], "predictions.jsonl": line, "data.yaml": None}
    for each, value in files.items():
        write(tmp_path, each, value)

    def read(path):
        given = path if path.suffix != ".txt" else tmp_path / "data.yaml"
        if given.suffix == ".yaml":
            statistics(read_dataset(given))
        return read_detections(given).for_photo(photo)

    def use(found):
        assert found.boxes.shape == (len(found.names), 4) and (found.boxes[:, 2:] >= found.boxes[:, :2]).all()

    fuzz(tmp_path / name, read, use)


def test_a_recipe(tmp_path):
    def use(recipe):
        assert type(recipe).model_validate_json(recipe.model_dump_json()) == recipe

    (path := tmp_path / "recipe.toml").write_text(RECIPE)
    fuzz(path, lambda path: load_recipe(str(path)), use)


def test_a_model_config(detector, portrait, tmp_path, monkeypatch):
    """Each model runs on DETR's stored outputs for one photo. SigLIP is a stand-in, and the hub is out of reach."""
    outputs = [x.cpu().clone() for x in detector.backbones.detr(to_pixels(portrait, (320, 384), detector.device)[None])]
    monkeypatch.setenv("PRTT_CACHE", str(tmp_path))
    monkeypatch.setattr("prtt.pretrained.hub._download", Mock(side_effect=PrttError("no such model")))
    monkeypatch.setattr("prtt.scoring.captions.CaptionEncoder", lambda *_: lambda texts: torch.zeros(len(texts), 768))

    def tower(crops):
        return [torch.rand(len(crops), 196, width) for width in (768, 12, 1536)]

    def read(path):
        loaded = Detector.from_pretrained(path.parent, device="cpu")
        loaded.backbones.detr = lambda _: outputs
        loaded.backbones.load_siglip = lambda: (tower, lambda inputs: [torch.full(inputs.shape, 768**-0.5)])
        return loaded.predict(portrait, threshold=0)

    def use(result):
        assert all(0 < each.score <= 1 and each.phrase for each in result.interactions)

    fuzz(shutil.copytree(SHIPPED, tmp_path / "model") / "config.json", read, use, quick=30)


@pytest.mark.filterwarnings("ignore")  # Pillow's, about damaged tags
@pytest.mark.parametrize("suffix", ["jpg", "png", "tiff", "webp"])
def test_a_photo(tmp_path, suffix):
    path, exif = tmp_path / f"photo.{suffix}", Image.Exif()
    exif[0x0112] = 6
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    pixels = np.random.default_rng(0).integers(0, 256, (8, 12, 3), np.uint8)
    Image.fromarray(pixels).save(path, exif=exif.tobytes(), icc_profile=profile)

    def use(image):
        assert (image.mode, image.size) == ("RGB", image_size(path))

    fuzz(path, read_image, use)

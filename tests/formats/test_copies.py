import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from prtt import PrttError
from prtt.formats.copies import group_copies, hold_out
from tests.evaluation.cases import ANN, CUP, labelled
from tests.formats.samples import save_photo


def dataset_in(folder, rows):
    return labelled(*([(ANN, verb, CUP, thing)] for verb, thing in rows), image_dir=folder)


def test_copies_and_near_copies_are_told_from_other_photos(tmp_path, portrait):
    versions = [
        portrait,
        portrait.resize((256, 300)),
        ImageOps.mirror(portrait),
        portrait.crop((20, 25, 492, 575)),
        ImageEnhance.Brightness(portrait).enhance(1.3),
        ImageOps.flip(portrait),
        *(Image.new("RGB", (64, 48), colour) for colour in ("red", "blue", "blue")),
    ]
    for number, image in enumerate(versions):
        image.save(tmp_path / f"{number}.jpg", quality=60)
    groups = group_copies(dataset_in(tmp_path, [("hold", "cup")] * (len(versions) + 2)))  # two are missing
    copies, near = ([each.tolist().index(group) for group in each] for each in groups)
    assert copies == [0, 0, 2, 3, 4, 5, 6, 7, 7, 9, 10]
    assert near == [0, 0, 0, 0, 0, 5, 6, 7, 7, 9, 10]


def test_a_hold_out_keeps_copies_together_and_every_class_in_training(tmp_path):
    for number in range(40):
        save_photo(tmp_path / f"{number}.jpg", number // 2, (96, 64))
    for seed in range(12):
        rng = np.random.default_rng(seed)
        rows = [(f"verb {rng.integers(3)}", f"thing {rng.geometric(0.3)}") for _ in range(20)]
        dataset = dataset_in(tmp_path, [row for row in rows for _ in range(2)])
        train, val, _ = hold_out(dataset, 0.25, seed)
        assert len(val.photos) == 10 and len(train.photos) == 30
        assert {x.image_id // 2 for x in train.photos}.isdisjoint(x.image_id // 2 for x in val.photos)
        assert {name for x in train.photos for name in rows[x.image_id // 2]} == {name for row in rows for name in row}


def test_each_verb_gives_its_share(tmp_path):
    dataset = dataset_in(None, [(f"verb {number % 8}", "cup") for number in range(40)])
    for seed in range(5):
        assert sorted(x.labels[0].verb for x in hold_out(dataset, 0.2, seed).val.photos) == list(dataset.verbs)
    with pytest.raises(PrttError, match="too few"):
        hold_out(dataset_in(None, [("hold", "cup"), ("hold", "mug")]), 0.5, 0)


def test_the_photos_of_one_camera_are_split_with_a_warning(tmp_path):
    for number in range(10):
        scene = Image.open(save_photo(tmp_path / f"{number}.jpg"))
        scene.paste("red", (60 * number, 200, 60 * number + 40, 260))
        scene.save(tmp_path / f"{number}.jpg")
    _, val, notes = hold_out(dataset_in(tmp_path, [("hold", "cup")] * 10), 0.2, 0)
    assert len(val.photos) == 2 and "most photos look alike" in notes[0]

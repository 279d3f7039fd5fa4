from dataclasses import replace

import pytest

from prtt import PrttError
from prtt.formats.coco import write_coco
from prtt.training.data.datasets import train_and_val
from prtt.training.engine.job import Job
from tests.evaluation.cases import ANN, CUP, labelled
from tests.formats.samples import save_photo


def job(folder, seeds, benchmark=None):
    """The last photo validates, under other spellings."""
    for number, seed in enumerate(seeds):
        save_photo(folder / f"{number}.jpg", seed)
    write_coco(
        labelled(*[[(ANN, "sit_on", CUP, "hard hat")]] * (len(seeds) - 1), benchmark=benchmark), folder / "a.json"
    )
    val = labelled(*[[(ANN, "Sit on", CUP, "Hard_Hat")]] * len(seeds), benchmark=benchmark)
    write_coco(replace(val, photos=val.photos[-1:]), folder / "b.json")
    return Job(folder / "a.json", folder / "out", folder / "b.json")


def test_validation_takes_the_spellings_of_training(tmp_path):
    train, val = train_and_val(job(tmp_path, [0, 1, 2]), 0.2, 0)
    assert (val.verbs, val.objects) == (train.verbs, train.objects)
    assert (val.photos[0].verbs, val.photos[0].instances[1].category) == ({"sit_on"}, "hard hat")


def test_validation_may_overlap_training_only_in_a_benchmark(tmp_path):
    with pytest.raises(PrttError, match=r"1 of the training photos are also here, such as 1\.jpg as 2\.jpg"):
        train_and_val(job(tmp_path, [0, 1, 1]), 0.2, 0)
    train, _ = train_and_val(job(tmp_path, [0, 1, 1], "vcoco"), 0.2, 0)
    assert [photo.file_name for photo in train.photos] == ["0.jpg"]
    with pytest.raises(PrttError, match="also here"):
        train_and_val(job(tmp_path, [1, 1, 1], "vcoco"), 0.2, 0)


def test_action_folders_go_only_to_a_recipe_that_asks(tmp_path):
    for number in range(6):
        save_photo(tmp_path / "set" / ("weld", "cut")[number % 2] / f"{number}.jpg", number)
    folders = Job(tmp_path / "set", tmp_path / "out")
    _, val = train_and_val(folders, 0.3, 0, photo_level=True)
    assert [(photo.actions, photo.width) for photo in val.photos] == [(("cut",), 640), (("weld",), 640)]
    with pytest.raises(PrttError, match="no boxes, which this recipe needs"):
        train_and_val(folders, 0.3, 0)

import json
from xml.etree import ElementTree

import pytest

from prtt import PrttError
from prtt.formats.datasets import read_dataset
from prtt.formats.label_studio import write_label_studio
from tests.formats.samples import COCO_NAME, content, pairs, save_photo, write

LEFT, RIGHT, CUP = (32, 24, 96, 144), (160, 24, 224, 144), (64, 48, 80, 60)


def read(folder, change):
    tasks = content("label-studio.json")
    change(tasks[0]["annotations"][0]["result"])
    return read_dataset(write(folder, "label-studio.json", tasks))


def test_an_export_gives_pixels_and_only_submitted_tasks(tmp_path):
    dataset = read(tmp_path, lambda _: None)
    assert {pair[1:] for pair in pairs(dataset)} == {
        (LEFT, "hold", CUP, "cup"),
        (LEFT, "drink from", CUP, "cup"),
        (RIGHT, "push", LEFT, "person"),
        (RIGHT, "wave", None, None),
    }
    assert [photo.file_name for photo in dataset.photos] == ["images/my a.jpg"]
    assert "not submitted, left out: 1" in dataset.notes[0]


@pytest.mark.parametrize(("direction", "pushers"), [("right", {LEFT}), ("left", {RIGHT}), ("bi", {LEFT, RIGHT})])
def test_the_arrow_says_which_person_acts(tmp_path, direction, pushers):
    dataset = read(tmp_path, lambda results: [each.update(direction=direction) for each in results[-2:]])
    assert {pair[1] for pair in pairs(dataset) if pair[2] == "push"} == pushers
    assert [pair[1] for pair in pairs(dataset) if pair[2] == "hold"] == [LEFT]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda results: results[-1].pop("labels"), "has no verb"),
        (lambda results: results[-1].update(to_id="gone"), "does not join two boxes"),
        (lambda results: results[0]["value"].update(rotation=15), "rotated by 15"),
        (lambda results: results[0]["value"].update(rectanglelabels=["worker"]), "labelled 'person'"),
        (lambda results: results[0].pop("original_width"), "original_width"),
    ],
)
def test_a_mistake_is_named_with_its_task(tmp_path, change, cause):
    with pytest.raises(PrttError, match=f"task 5 .*{cause}"):
        read(tmp_path, change)


def test_tasks_that_are_submitted_unchanged_give_the_labels_back(tmp_path):
    save_photo(tmp_path / "images" / COCO_NAME, size=(320, 240))
    file = content("ours.json")
    del file["images"][1]
    file["verbs"].append('<b> & "x"')
    file["annotations"][1]["interactions_labelled"] = False
    source = read_dataset(write(tmp_path, "ours.json", file))
    path = tmp_path / "tasks.json"
    assert write_label_studio(source, path) == tmp_path / "images"
    config = ElementTree.parse(tmp_path / "tasks.xml")
    assert tuple(each.get("value") for each in config.iter("Relation")) == source.verbs
    with pytest.raises(PrttError, match="no task has an annotation"):
        read_dataset(path)
    path.write_text(json.dumps([task | {"annotations": task["predictions"]} for task in json.loads(path.read_text())]))
    back = read_dataset(path)
    assert {pair[1:] for pair in pairs(back)} == {pair[1:] for pair in pairs(source)}
    marks = [[(x.box, x.crowd, x.interactions_labelled) for x in each.photos[0].instances] for each in (back, source)]
    assert marks[0] == marks[1] and back.path_of(back.photos[0]) == tmp_path / "images" / COCO_NAME

import json

import numpy as np
import pytest
from PIL import Image

from prtt import PrttError
from prtt.core.interactions import Instance, Interaction
from prtt.formats.detections import read_detections
from prtt.result import Result


def photo(path, size=(200, 100), colour="gray"):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, colour).save(path)
    return path


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def coco(*names):
    box = {"image_id": 0, "category_id": 1, "bbox": [10, 20, 30, 40]}
    return {
        "images": [{"id": n, "file_name": name, "width": 200, "height": 100} for n, name in enumerate(names)],
        "categories": [{"id": 1, "name": "Person"}, {"id": 5, "name": "Cell_Phone"}],
        "annotations": [
            box | {"id": 7, "keypoints": [15, 25, 2] * 17},
            box | {"id": 8, "category_id": 5, "score": 0.25, "track_id": 0, "attributes": ["other tool"]},
            box | {"id": 9, "iscrowd": 1},
        ],
    }


def test_coco_names_and_ids_come_back_unchanged_without_crowds(tmp_path):
    file = read_detections(save(tmp_path / "boxes.json", coco("C:\\shoot\\a.jpg", "b.jpg")))
    found = file.for_photo(photo(tmp_path / "here/a.jpg"))
    assert (found.names, found.ids, found.scores.tolist()) == (("Person", "Cell_Phone"), (7, 0), [1, 0.25])
    assert found.boxes.tolist() == [[10, 20, 40, 60]] * 2
    assert found.keypoints[:, 16].tolist() == [[15, 25, 1], [0, 0, 0]]
    assert len(file.for_photo(photo(tmp_path / "b.jpg"))) == 0


def test_a_photo_must_be_listed_once_and_at_its_size(tmp_path):
    file = read_detections(save(tmp_path / "boxes.json", coco("left/a.jpg", "right/a.jpg", "left/b.jpg", "c.jpg")))
    assert [len(file.for_photo(photo(tmp_path / side / "a.jpg"))) for side in ("left", "right")] == [2, 0]
    photo(tmp_path / "left/b.jpg")
    for path, cause in [
        (photo(tmp_path / "a.jpg"), "both left/a.jpg and right/a.jpg"),
        (photo(tmp_path / "d.jpg"), "does not list"),
        (photo(tmp_path / "right/b.jpg", colour="red"), "does not list"),
        (photo(tmp_path / "c.jpg", (100, 200)), "for 200 x 100, but .* is 100 x 200"),
    ]:
        with pytest.raises(PrttError, match=cause):
            file.for_photo(path)


def test_a_results_list_takes_its_names_from_the_file_beside_it(tmp_path):
    results = save(tmp_path / "results.json", [{"image_id": "1", "category_id": 5, "bbox": [1, 2, 3, 4], "score": 0.5}])
    with pytest.raises(PrttError, match="needs a COCO file beside it"):
        read_detections(results)
    save(tmp_path / "val.json", coco("a.jpg", "b.jpg"))
    file = read_detections(results)
    found = file.for_photo(photo(tmp_path / "b.jpg"))
    assert (found.names, found.ids, found.boxes.tolist()) == (("Cell_Phone",), (None,), [[1, 2, 4, 6]])
    assert len(file.for_photo(photo(tmp_path / "a.jpg"))) == 0
    save(tmp_path / "train.json", coco("c.jpg", "d.jpg"))
    with pytest.raises(PrttError, match="different meanings"):
        read_detections(results)


@pytest.mark.parametrize(
    ("names", "text", "images", "labels", "given"),
    [
        ("data.yaml", "train: ../train/images\nnames: [person, no]", "train/images", "train/labels", ""),
        ("x.yaml", "path: /content\nnames:\n  0: person\n  1: no", "images/val", "labels/val", ""),
        (
            "cfg/data.yaml",
            "path: ..\nval: images/val\nnames: [person, no]",
            "images/val",
            "labels/val",
            "cfg/data.yaml",
        ),
        ("classes.txt", "person\r\nno\r\n", "images", "labels", ""),
        ("obj.names", "person\nno", "obj_train_data", "obj_train_data", ""),
    ],
)
def test_yolo_layouts(tmp_path, names, text, images, labels, given):
    save(tmp_path / names, text)
    save(tmp_path / labels / "a.v1.txt", "0 0.5 0.5 0.5 0.5\n\n1 0.25 0.25 0.1 0.1 0.75\n")
    labelled, background = (photo(tmp_path / images / name) for name in ("a.v1.jpg", "b.png"))
    file = read_detections(tmp_path / given)
    found = file.for_photo(labelled)
    assert (found.names, found.scores.tolist()) == (("person", "no"), [1, 0.75])
    np.testing.assert_allclose(found.boxes, [[50, 25, 150, 75], [40, 20, 60, 30]])
    assert len(file.for_photo(background)) == 0
    with pytest.raises(PrttError, match="does not list"):
        file.for_photo(photo(tmp_path / "c.jpg"))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("0 0.25 0.25 0.75 0.3 0.5 0.75", (1, None, 0)),
        ("0 0.25 0.25 0.75 0.3 0.5 0.75 0.5", (0.5, None, 0)),
        ("0 0.5 0.5 0.5 0.5 0.5 12", (0.5, 12, 0)),
        ("0 0.5 0.5 0.5 0.5" + " 0.5 0.5 2" * 17, (1, None, 100)),
        ("0 100 50 20 20", "shares of the photo"),
        ("3 0.5 0.5 0.5 0.5", "class 3 is not one"),
        ("0 0,5 0,5 0,5 0,5", "decimal points"),
        ("0 0.5 0.5 0.5 0.5 87", "confidence"),
        ("0 0.5 0.5", "4 finite numbers"),
    ],
)
def test_yolo_lines(tmp_path, line, expected):
    save(tmp_path / "classes.txt", "person")
    save(tmp_path / "labels/a.txt", line)
    file, path = read_detections(tmp_path), photo(tmp_path / "elsewhere/a.jpg")
    if isinstance(expected, str):
        with pytest.raises(PrttError, match=f"a.txt: line 1: .*{expected}"):
            file.for_photo(path)
    else:
        found = file.for_photo(path)
        assert found.boxes.tolist() == [[50, 25, 150, 75]]
        assert (found.scores[0], found.ids[0], found.keypoints[0, 0, 0]) == expected


def test_yolo_boxes_are_not_lost_to_an_unusual_name_or_folder(tmp_path):
    save(tmp_path / "classes.txt", "person")
    save(tmp_path / "notes.txt", "shot in May")
    for name in ("test", "b"):
        save(tmp_path / f"labels/{name}.txt", "0 0.5 0.5 0.5 0.5")
    photos = photo(tmp_path / "images/test.jpg"), photo(tmp_path / "photos/b.jpg")
    assert [len(read_detections(tmp_path).for_photo(each)) for each in photos] == [1, 1]


def test_predictions_give_their_instances_or_else_the_boxes_of_their_pairs(tmp_path):
    new = Result("x/a.jpg", 200, 100, [], instances=[Instance("Hard Hat", (1, 2, 3, 4), 0.5, 3)])
    old = Result("b.jpg", 200, 100, [Interaction((0, 0, 9, 9), (1, 1, 5, 5), "cup", "hold", 0.5)])
    file = read_detections(save(tmp_path / "out.jsonl", f"{new.to_json()}\n{old.to_json()}\n"))
    found = file.for_photo(photo(tmp_path / "a.jpg"))
    assert (found.names, found.ids, found.boxes.tolist()) == (("Hard Hat",), (3,), [[1, 2, 3, 4]])
    assert file.for_photo(photo(tmp_path / "b.jpg")).names == ("person", "cup")

"""A tiny file of each format, written out in full. All the HICO-DET ones hold the same two pairs."""

import copy
import json
from collections import Counter

import numpy as np
from PIL import Image
from scipy.io import savemat

HICO_NAME, HICO_EMPTY = "HICO_test2015_00000001.jpg", "HICO_test2015_00000002.jpg"
HICO_PAIRS = [
    (HICO_NAME, (10, 20, 110, 220), "hold", (50, 100, 200, 230), "motorcycle"),
    (HICO_NAME, (12, 20, 112, 224), "ride", (50, 100, 200, 230), "motorcycle"),
]
_PEOPLE, _MOTORCYCLE = [[11, 21, 110, 220], [13, 21, 112, 224]], [51, 101, 200, 230]  # 1-based
_HOI_IDS = [147, 154]
COCO_NAME = "COCO_val2014_000000000007.jpg"

_COCO = {
    "images": [
        {"id": 7, "file_name": COCO_NAME, "width": 320, "height": 240},
        {"id": 8, "file_name": "COCO_val2014_000000000008.jpg", "width": 320, "height": 240},
    ],
    "categories": [{"id": 1, "name": "person"}, {"id": 49, "name": "knife"}, {"id": 61, "name": "cake"}],
    "annotations": [
        {"id": 11, "image_id": 7, "category_id": 1, "bbox": [10, 20, 100, 200], "keypoints": [30, 40, 2] * 17},
        {"id": 12, "image_id": 7, "category_id": 1, "bbox": [200, 20, 50, 100]},
        {"id": 13, "image_id": 7, "category_id": 49, "bbox": [90, 100, 20, 10]},
        {"id": 14, "image_id": 7, "category_id": 61, "bbox": [100, 110, 40, 30]},
        {"id": 15, "image_id": 7, "category_id": 1, "bbox": [260, 0, 60, 60], "iscrowd": 1},
    ],
}


def _region(name, category, x, y, width, height):
    value = {"x": x, "y": y, "width": width, "height": height, "rotation": 0, "rectanglelabels": [category]}
    size = {"original_width": 320, "original_height": 240}
    return {"id": name, "type": "rectanglelabels", "from_name": "box", "value": value} | size


_RESULTS = [
    _region("a", "person", 10, 10, 20, 50),
    _region("b", "Person", 50, 10, 20, 50),
    _region("c", "Cup.", 20, 20, 5, 5),
    {"id": "b", "type": "choices", "from_name": "verbs", "value": {"choices": ["wave"]}},
    {"type": "relation", "from_id": "c", "to_id": "a", "direction": "left", "labels": ["hold", "drink from"]},
    {"type": "relation", "from_id": "a", "to_id": "b", "direction": "left", "labels": ["push"]},
]
_CONTENT = {
    "label-studio.json": [
        {
            "id": 5,
            "data": {"image": "/data/local-files/?d=images/my%20a.jpg"},
            "annotations": [
                {"result": _RESULTS, "updated_at": "2026-02-01T10:00:00Z"},
                {"result": [], "updated_at": "2026-01-01T10:00:00Z"},
            ],
        },
        {"id": 6, "data": {"image": "/data/upload/1/b.jpg"}, "annotations": [{"result": [], "was_cancelled": True}]},
    ],
    "ours.json": _COCO
    | {
        "verbs": ["cut", "wave"],
        "interactions": [
            {"person_id": 11, "object_id": 14, "verb": "cut", "parts": [{"part": "right_hand", "state": "hold"}]},
            {"person_id": 12, "object_id": None, "verb": "wave"},
        ],
    },
    "instances_vcoco_all_2014.json": _COCO,
    "vcoco_test.json": [
        {"action_name": "cut", "role_name": ["agent", "instr", "obj"], "label": [1, 1], "image_id": [7, 7]}
        | {"ann_id": [11, 12], "role_object_id": [11, 12, 13, 0, 14, 14]},
        {"action_name": "stand", "role_name": ["agent"], "label": [0, 1], "image_id": [7, 7]}
        | {"ann_id": [11, 12], "role_object_id": [11, 12]},
    ],
    "test_hico.json": [
        {
            "file_name": HICO_NAME,
            "annotations": [{"bbox": box, "category_id": 1} for box in _PEOPLE]
            + [{"bbox": _MOTORCYCLE, "category_id": 4}],
            "hoi_annotation": [
                {"subject_id": 0, "object_id": 2, "category_id": "37\n"},
                {"subject_id": 1, "object_id": 2, "category_id": 77},
            ],
        },
        {"file_name": HICO_EMPTY, "annotations": [], "hoi_annotation": []},
    ],
    "instances_test2015.json": {
        "filenames": [HICO_NAME, HICO_EMPTY],
        "size": [[320, 240]] * 2,
        "annotation": [
            {"boxes_h": _PEOPLE, "boxes_o": [_MOTORCYCLE] * 2, "hoi": [146, 153], "object": [44, 44]},
            {"boxes_h": [], "boxes_o": [], "hoi": [], "object": []},
        ],
    },
    "instances_vcoco_test.json": {
        "annotations": [
            {"file_name": COCO_NAME, "boxes_h": [[1, 2, 30, 40]], "boxes_o": [[5, 6, 7, 8]]}
            | {"actions": [1], "objects": [2]}
        ],
        "classes": ["hold obj", "ride instr"],
        "objects": ["background", "person", "bicycle"],
        "images": [7],
    },
    "hake.json": {
        HICO_NAME: {
            "labels": [
                {"hoi_id": hoi, "human_bbox": box, "object_bbox": _MOTORCYCLE, "width": 320, "height": 240}
                | {"action_labels": [{"human_part": part, "partstate": 0}] * 2}
                for hoi, box, part in zip(_HOI_IDS, _PEOPLE, (6, 4), strict=True)
            ]
        },
        HICO_EMPTY: {"labels": []},
    },
    "predictions.jsonl": {
        "image": "a.jpg",
        "width": 320,
        "height": 240,
        "interactions": [
            {"person_box": [1, 2, 30, 40], "object_box": [5, 6, 7, 8], "object": "cup", "verb": "hold", "score": 0.9}
            | {"parts": [{"part": "left_hand", "state": "hold", "score": 0.5, "point": [6, 7]}]},
            {"person_box": [1, 2, 30, 40], "object_box": None, "object": None, "verb": "smile", "score": 0.2},
        ],
    },
}
CSV = """\
image,person_x1,person_y1,person_x2,person_y2,verb,object,object_x1,object_y1,object_x2,object_y2
a.jpg,10.5,20,1200.25,900,hold,cup,150,90,190,140
a.jpg,10.5,20,1200.25,900,drink from,cup,150,90,190,140
b.jpg,5,6,300,400,wave,,,,,
c.jpg,,,,,,,,,,
"""
YOLO_BOXES = "0 0.5 0.5 0.5 0.5\n1 0.25 0.25 0.1 0.1 0.75\n"
FILES = [*(name for name in _CONTENT if name != "instances_vcoco_all_2014.json"), "labels.csv", "anno_bbox.mat"]


def content(name):
    return copy.deepcopy(_CONTENT[name])


def write(folder, name, value=None):
    """Write the sample `name`, or `value` under its name, with any file that it needs beside it."""
    path = folder / name
    folder.mkdir(parents=True, exist_ok=True)
    if name == "vcoco_test.json":
        write(folder, "instances_vcoco_all_2014.json")
    if name == "anno_bbox.mat":
        _write_mat(path)
    elif name == "data.yaml":
        path.write_text("train: ../train/images\nnc: 2\nnames: [person, hard hat]\n")
        (folder / "train/labels").mkdir(parents=True, exist_ok=True)
        (folder / "train/labels/a.txt").write_text(YOLO_BOXES)
    else:
        path.write_text(CSV if name == "labels.csv" else json.dumps(_CONTENT[name] if value is None else value))
    return path


def save_photo(path, seed=0, size=(640, 480), **options):
    """Blots of colour. Photos of one seed are copies, and those of two are unlike."""
    path.parent.mkdir(parents=True, exist_ok=True)
    blots = Image.fromarray(np.random.default_rng(seed).integers(0, 256, (8, 8, 3), np.uint8))
    blots.resize(size, Image.Resampling.BILINEAR).save(path, **options)
    return path


def pairs(dataset):
    """Every label, with its boxes, in a form that does not depend on any order."""
    return Counter(
        (photo.file_name, _rounded(photo.instances[label.person].box), label.verb)
        + ((None, None) if label.object is None else _thing(photo.instances[label.object]))
        for photo in dataset.photos
        for label in photo.labels
    )


def boxes(dataset):
    return Counter((photo.file_name, *_thing(instance)) for photo in dataset.photos for instance in photo.instances)


def _thing(instance):
    return _rounded(instance.box), instance.category


def _rounded(box):
    return tuple(round(value, 4) for value in box)


def _structs(fields, rows):
    array = np.zeros((1, len(rows)), [(field, object) for field in fields.split()])
    for at, row in enumerate(rows):
        array[0, at] = tuple(row)
    return array


def _write_mat(path):
    def box(corners):
        return _structs("x1 x2 y1 y2", [np.array(corners, np.uint8)[[0, 2, 1, 3]]])

    def image(name, hois):
        size = _structs("width height depth", [(320, 240, 3)])
        return name, size, _structs("id bboxhuman bboxobject connection invis", hois)

    link, nothing = np.array([[1, 1]], np.uint8), np.zeros((0, 0))
    seen = [(hoi, box(person), box(_MOTORCYCLE), link, 0) for hoi, person in zip(_HOI_IDS, _PEOPLE, strict=True)]
    hidden = [(1, nothing, nothing, nothing, 1), (147, box(_PEOPLE[0]), box(_MOTORCYCLE), link, 1)]
    often = [(147, box(_PEOPLE[0]), box(_MOTORCYCLE), link.repeat(10, 0), 0)]
    variables = {
        "bbox_test": _structs("filename size hoi", [image(HICO_NAME, seen), image(HICO_EMPTY, hidden)]),
        "bbox_train": _structs("filename size hoi", [image("HICO_train2015_00000001.jpg", often)]),
    }
    savemat(path, variables, do_compression=True)
    present = np.full((600, 2), np.nan)
    present[146, 0] = present[0, 1] = 1
    savemat(path.with_name("anno.mat"), {"anno_test": present, "anno_train": present[:, :1]}, do_compression=True)

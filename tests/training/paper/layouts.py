"""A few photos with labels, in the folders and formats that the benchmarks are downloaded in."""

import json
from pathlib import Path

from matplotlib import get_data_path
from PIL import Image
from scipy.io import savemat

from prtt.core.classes import HICO_POSITIONS
from tests.formats.samples import _structs

PERSON, TIE = [5, 10, 120, 148], [58, 95, 76, 135]
HEAD = 5
WEAR_TIE = HICO_POSITIONS["wear", "tie"] + 1
SMALL = [
    "augmentation.short_sides=[64, 80]",
    "model.pair_stage.test_size=[64, 128]",
    "model.pair_stage.layers=2",
    "model.category_layers=2",
    "model.pair_stage.queries=12",
    "schedule.batch_size=4",
]


def write_photos(folder, names):
    """Each is the same portrait, 128 x 150, turned a little further."""
    folder.mkdir(parents=True, exist_ok=True)
    portrait = Image.open(Path(get_data_path(), "sample_data", "grace_hopper.jpg")).resize((128, 150))
    for number, name in enumerate(names):
        portrait.rotate(2 * number).save(folder / name)


def write_vcoco(root, count=6):
    """Photo n has a person who stands, and holds a tie if n is even. The last has only an unlabelled person."""
    splits = {"trainval": ("train2014", range(1, count + 1)), "test": ("val2014", range(101, 104))}
    images, boxes = [], []
    for folder in ("data/vcoco", "data/splits"):
        (root / folder).mkdir(parents=True)
    for split, (folder, ids) in splits.items():
        names = [f"COCO_{folder}_{n:012}.jpg" for n in ids]
        write_photos(root / "images" / folder, names)
        for n, name in zip(ids, names, strict=True):
            images.append({"id": n, "file_name": name, "width": 128, "height": 150})
            for offset, (category, (x1, y1, x2, y2)) in enumerate([(1, PERSON), (32, TIE)]):
                box = [x1, y1, x2 - x1, y2 - y1]
                boxes.append({"id": 10 * n + offset, "image_id": n, "category_id": category, "bbox": box})
        labelled = list(ids[:-1])
        people, holds = [10 * n for n in labelled], [1 - n % 2 for n in labelled]
        common = {"image_id": labelled, "ann_id": people}
        ties = [(person + 1) * held for person, held in zip(people, holds, strict=True)]
        actions = [
            {"action_name": "hold", "role_name": ["agent", "obj"], "label": holds, "role_object_id": people + ties},
            {"action_name": "stand", "role_name": ["agent"], "label": [1] * len(people), "role_object_id": people},
        ]
        (root / f"data/vcoco/vcoco_{split}.json").write_text(json.dumps([action | common for action in actions]))
        (root / f"data/splits/vcoco_{split}.ids").write_text("\n".join(map(str, ids)))
    categories = [{"id": 1, "name": "person"}, {"id": 32, "name": "tie"}]
    instances = {"images": images, "annotations": boxes, "categories": categories}
    (root / "data/instances_vcoco_all_2014.json").write_text(json.dumps(instances))
    return root


def write_hico(root, count=6):
    """Everyone wears a tie, but for the last photo's. HAKE's file for the training photos is `hake/hake.json`."""

    def box(corners):
        return _structs("x1 x2 y1 y2", [[corners[n] for n in (0, 2, 1, 3)]])

    worn, variables = [(WEAR_TIE, box(PERSON), box(TIE), [[1, 1]], 0)], {}
    for split in ("test", "train"):
        names = [f"HICO_{split}2015_{n:08}.jpg" for n in range(1, count + 1)]
        write_photos(root / "images" / f"{split}2015", names)
        hois = [_structs("id bboxhuman bboxobject connection invis", worn * (name != names[-1])) for name in names]
        sizes = [_structs("width height depth", [(128, 150, 3)])] * count
        variables[f"bbox_{split}"] = _structs("filename size hoi", list(zip(names, sizes, hois, strict=True)))
    savemat(root / "anno_bbox.mat", variables)
    label = {"hoi_id": WEAR_TIE, "human_bbox": PERSON, "object_bbox": TIE, "width": 128, "height": 150}
    label["action_labels"] = [{"human_part": HEAD, "partstate": 0}]
    (root / "hake").mkdir()
    (root / "hake/hake.json").write_text(json.dumps({name: {"labels": [label]} for name in names[:-1]}))
    return root

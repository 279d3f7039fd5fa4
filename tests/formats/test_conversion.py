import json

import pytest

from prtt import PrttError
from prtt.formats.coco import write_coco
from prtt.formats.datasets import read_dataset
from prtt.formats.pair_csv import write_pair_csv
from prtt.formats.predictions import as_dataset, read_predictions
from prtt.formats.qpic import write_qpic
from tests.formats.samples import FILES, boxes, content, pairs, write

REAL = [
    "formats/test_hico.json",
    "formats/instances_vcoco_val.json",
    "conformance/vcoco",
    "conformance/hico/mat_sample",
    "vcoco/train.json",
]


def converted(dataset, writer, path):
    writer(dataset, path)
    return read_dataset(path)


def assert_converts(source, folder):
    ours = converted(source, write_coco, folder / "ours.json")
    qpic = converted(source, write_qpic, folder / "qpic.json")
    table = converted(source, write_pair_csv, folder / "table.csv")
    assert pairs(source) == pairs(ours) == pairs(qpic) == pairs(table)
    assert boxes(source) == boxes(ours) == boxes(qpic)
    assert len(source.photos) == len(ours.photos) == len(qpic.photos) == len(table.photos)
    assert details(source) == details(ours)


def details(dataset):
    flags = [(i.crowd, i.interactions_labelled, i.keypoints) for photo in dataset.photos for i in photo.instances]
    photos = [(photo.width, photo.height, photo.present_objects, photo.labels) for photo in dataset.photos]
    return flags, photos, dataset.verbs, dataset.benchmark, dataset.distinct, dataset.rare_classes, dataset.caveats


@pytest.mark.parametrize("name", FILES)
def test_conversion_keeps_every_box_and_label(tmp_path, name):
    assert_converts(read_dataset(write(tmp_path / "source", name), "test"), tmp_path)


@pytest.mark.parametrize("name", REAL)
def test_real_files_convert(tmp_path, data, name):
    assert_converts(read_dataset(data / name), tmp_path)


def test_qpic_output_has_the_numbers_of_the_original(tmp_path):
    write_qpic(read_dataset(write(tmp_path, "instances_test2015.json")), tmp_path / "out.json")
    record = json.loads((tmp_path / "out.json").read_text())[0]
    assert record["annotations"][0] == {"bbox": [11, 21, 110, 220], "category_id": 1}
    assert record["hoi_annotation"][0] == {"subject_id": 0, "object_id": 1, "category_id": 37, "hoi_category_id": 147}
    assert not (tmp_path / "out.names.json").exists()


def test_predictions_read_back_as_written_and_become_labels(tmp_path):
    (result,) = read_predictions(write(tmp_path, "predictions.jsonl"))
    assert result.to_dict()["interactions"][0] == content("predictions.jsonl")["interactions"][0]
    assert list(pairs(as_dataset([result], 0.5))) == [("a.jpg", (1, 2, 30, 40), "hold", (5, 6, 7, 8), "cup")]


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"score": float("nan")}, "score: should be a finite number"), ({"object": None}, "object: must be null exactly")],
)
def test_a_bad_prediction_is_named_by_line_and_field(tmp_path, change, cause):
    line = content("predictions.jsonl")
    line["interactions"][0] |= change
    (tmp_path / "p.jsonl").write_text(f"{json.dumps(content('predictions.jsonl'))}\n\n{json.dumps(line)}\n")
    with pytest.raises(PrttError, match=rf"line 3: interactions\[0\].{cause}"):
        read_predictions(tmp_path / "p.jsonl")

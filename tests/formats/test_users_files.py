"""Labels as other tools and other machines leave them."""

import pickle

import numpy as np
import pytest
from PIL import Image

from prtt import PrttError
from prtt.evaluation import evaluate
from prtt.formats.checks import check
from prtt.formats.coco import write_coco
from prtt.formats.datasets import read_dataset
from prtt.formats.pair_csv import write_pair_csv
from prtt.formats.statistics import statistics
from prtt.media.images import read_image
from tests.evaluation.cases import ANN, BOB, CUP, labelled, predicted
from tests.formats.samples import CSV, HICO_EMPTY, HICO_NAME, content, save_photo, write

HOLDS = (ANN, "hold", CUP, "cup")


def labels_for(path, *names):
    dataset = labelled(*[[HOLDS]] * len(names))
    for photo, name in zip(dataset.photos, names, strict=True):
        photo.file_name = name
    write_coco(dataset, path)
    return path


def errors(*paths):
    return [finding.message for finding in check(paths)[1] if finding.level == "error"]


@pytest.mark.parametrize(
    ("labels", "name", "file"),
    [
        ("labels.json", "C:\\shoot\\images\\x.jpg", "images/x.jpg"),
        ("labels.json", "images\\x.jpg", "images/x.jpg"),
        ("labels.json", "../../media/upload/4/x.jpg", "images/x.jpg"),
        ("labels.json", "/data/upload/4/0a1b2c3d-my_x_1.jpg", "images/my x (1).JPG"),
        ("labels.json", "my-data/images/caf\u00e9.jpg", "day 1/cafe\u0301.jpg"),
        ("annotations/instances_default.json", "x.jpg", "images/default/x.jpg"),
        ("valid/_annotations.coco.json", "x.jpg", "valid/x.jpg"),
    ],
)
def test_a_photo_is_found_by_the_end_of_its_path(tmp_path, labels, name, file):
    labels_for(tmp_path / labels, name)
    save_photo(tmp_path / file)
    for images in (None, (tmp_path / file).parent):
        dataset = read_dataset(tmp_path, images=images)
        assert dataset.path_of(dataset.photos[0]) == tmp_path / file


def test_a_photo_is_never_guessed(tmp_path):
    for seed, name in enumerate(["a/x.jpg", "b/x.jpg", "a/y.jpg", "b/z.jpg"]):
        save_photo(tmp_path / "images" / name, seed)
    path = tmp_path / "labels.json"
    assert errors(labels_for(path, "D:/b/x.jpg", "D:/a/x.jpg")) == []
    assert "could be" in errors(labels_for(path, "D:/c/x.jpg"))[0]
    assert "2 photos of the labels could be" in errors(labels_for(path, "D:/c/y.jpg", "D:/d/y.jpg"))[0]
    assert "a/z.jpg: there is no such file" in errors(labels_for(path, "a/x.jpg", "a/z.jpg"))[0]


def test_predictions_meet_another_machines_labels_without_the_photos(tmp_path):
    results = predicted([(*HOLDS, 0.9)])
    results[0].image = "val/0.jpg"
    assert evaluate(labels_for(tmp_path / "a.json", "C:\\shoot\\0.jpg"), results).headline == 100
    with pytest.raises(PrttError, match="no prediction is for a photo"):
        evaluate(labels_for(tmp_path / "a.json", "train/0.jpg"), results)


def test_spellings_score_alike_and_an_unpredicted_class_gets_the_nearest_name():
    dataset = labelled([(ANN, "Sit on", CUP, "Hard Hat"), (BOB, "riding", None, None)])
    result = evaluate(dataset, predicted([(ANN, "sit_on", CUP, "hard_hat", 0.9), (BOB, "ride", None, None, 0.8)]))
    assert result.per_class == {"Sit on": 100, "riding": 0}
    assert "Labelled verbs that no prediction has: 'riding' (nearest: 'ride')." in result.notes


def test_object_columns_under_another_name_are_named(tmp_path):
    (path := tmp_path / "a.csv").write_text(CSV.replace("object", "obj"))
    with pytest.raises(PrttError, match="obj, obj_x1, obj_y1, obj_x2, obj_y2 look like the object's"):
        read_dataset(path)
    path.write_text(CSV.replace("object_", "face_").replace("object", "remark"))
    assert read_dataset(path).objects == ("person",)


def test_boxes_in_other_units_or_rotated_are_named(tmp_path):
    file = content("ours.json")
    for record in file["annotations"]:
        record["bbox"] = [0.6, 0.5, 0.7, 0.25]
    assert "between 0 and 1" in errors(write(tmp_path, "ours.json", file))[0]
    file = content("ours.json")
    file["annotations"][0]["attributes"] = {"occluded": False, "rotation": 30.0}
    assert "rotated by 30 degrees" in errors(write(tmp_path, "ours.json", file))[0]
    save_photo(tmp_path / "0.jpg")
    write_pair_csv(labelled([((n, 5, 60, 90), "wave", None, None) for n in range(8)]), tmp_path / "a.csv")
    assert "in percent" in errors(tmp_path / "a.csv")[0]


def test_detection_datasets_are_read_with_the_command_that_drafts_links(tmp_path):
    plain = {key: content("ours.json")[key] for key in ("images", "categories", "annotations")}
    coco = read_dataset(write(tmp_path / "coco", "boxes.json", plain))
    save_photo(tmp_path / "yolo/train/images/a.jpg")
    write(tmp_path / "yolo", "data.yaml")
    yolo = read_dataset(tmp_path / "yolo")
    assert len(coco.photos[0].instances) == 5
    assert [(x.category, x.box) for x in yolo.photos[0].instances] == [
        ("person", (160, 120, 480, 360)),
        ("hard hat", (128, 96, 192, 144)),
    ]
    assert f"prtt predict {tmp_path / 'yolo'} --detections {tmp_path / 'yolo/data.yaml'}" in yolo.notes[0]
    with pytest.raises(PrttError, match=r"nothing to score.*--detections"):
        evaluate(coco, [])


def test_csv_keeps_unlabelled_people_and_crowds(tmp_path):
    dataset = labelled([HOLDS, (BOB, "hold", None, None), ((0, 300, 200, 400), "hold", None, None)])
    del dataset.photos[0].labels[1:]
    dataset.photos[0].instances[2].interactions_labelled, dataset.photos[0].instances[3].crowd = False, True
    write_pair_csv(dataset, tmp_path / "a.csv")
    assert read_dataset(tmp_path / "a.csv").photos[0].instances == dataset.photos[0].instances


def test_a_qpic_photo_whose_pair_points_past_its_boxes_is_skipped_and_counted(tmp_path):
    file = content("test_hico.json")
    file[0]["hoi_annotation"][1]["object_id"] = 3
    dataset = read_dataset(write(tmp_path, "test_hico.json", file))
    assert [photo.file_name for photo in dataset.photos] == [HICO_EMPTY]
    assert f"left out: 1, such as {HICO_NAME!r}" in dataset.notes[0]
    with pytest.raises(PrttError, match="3 is not one of the 3 boxes"):
        read_dataset(write(tmp_path, "test_hico.json", file[:1]))


@pytest.mark.parametrize(
    ("labels", "stored", "turn", "turned"),
    [
        ("instances_test2015.json", (320, 240), 6, False),
        ("instances_test2015.json", (320, 240), 3, False),
        ("instances_test2015.json", (240, 320), 6, True),
        ("test_hico.json", (320, 240), 6, False),
    ],
)
def test_a_benchmarks_photo_is_read_in_the_frame_of_its_labels(tmp_path, labels, stored, turn, turned):
    exif = Image.Exif()
    exif[0x0112] = turn
    path = save_photo(tmp_path / "images" / HICO_NAME, size=stored, exif=exif)
    save_photo(tmp_path / "images" / HICO_EMPTY, 1, (320, 240))
    dataset = read_dataset(write(tmp_path, labels))
    image = read_image(pickle.loads(pickle.dumps(dataset.path_of(dataset.photos[0]))))  # as a loader's worker gets it
    assert np.array_equal(image, np.rot90(Image.open(path), -1) if turned else Image.open(path))
    assert errors(tmp_path / labels) == []


@pytest.mark.parametrize("turn", [5, 6, 7, 8])
def test_predictions_on_the_turned_photo_are_scored_in_the_frame_of_the_labels(tmp_path, turn):
    exif, image = Image.Exif(), Image.new("RGB", (640, 480))
    exif[0x0112] = turn
    image.paste("white", BOB)
    image.save(tmp_path / "0.jpg", "PNG", exif=exif)
    (result,) = predicted([(read_image(tmp_path / "0.jpg").getbbox(), "stand", None, None, 0.9)])
    result.width, result.height = 480, 640
    scored = evaluate(
        labelled([(BOB, "stand", None, None)], benchmark="vcoco", image_dir=tmp_path), [result], "generic"
    )
    assert scored.scene.detections.boxes.tolist() == [[list(BOB), [0] * 4]] and not scored.notes


def test_check_refuses_a_photo_that_training_could_not_read(tmp_path):
    path = save_photo(tmp_path / "x.jpg")
    path.write_bytes(path.read_bytes()[:-2])
    assert errors(labels_for(tmp_path / "a.json", "x.jpg")) == []
    path.write_bytes(path.read_bytes()[:-2000])
    assert "truncated" in errors(tmp_path / "a.json")[0]


def test_action_folders_give_photo_level_labels(tmp_path):
    names = ["weld/a.jpg", "weld/day 2/b.png", "play guitar/a.jpg", "Negatives/c.jpg", "__MACOSX/weld/d.jpg"]
    for seed, name in enumerate(names):
        save_photo(tmp_path / "set" / name, seed)
    save_photo(tmp_path / "set/play guitar/both.jpg", 0)
    (tmp_path / "set/weld/clip.mp4").touch()
    dataset = read_dataset(tmp_path / "set")
    assert {photo.file_name: photo.actions for photo in dataset.photos} == {
        "Negatives/c.jpg": (),
        "play guitar/a.jpg": ("play guitar",),
        "play guitar/both.jpg": ("play guitar", "weld"),
        "weld/a.jpg": ("play guitar", "weld"),
        "weld/day 2/b.png": ("weld",),
    }
    assert statistics(dataset).verbs == {"play guitar": 3, "weld": 3} and "weld/clip.mp4" in dataset.notes[0]
    write_coco(dataset, tmp_path / "a.json")
    assert [x.actions for x in read_dataset(tmp_path / "a.json").photos] == [x.actions for x in dataset.photos]
    save_photo(tmp_path / "set/Negatives/again.jpg", 2)
    assert "is a negative, and also shows 'play guitar'" in errors(tmp_path / "set")[0]


def test_action_folders_come_in_splits_and_score_by_photo(tmp_path):
    for seed, name in enumerate(["val/weld/0.jpg", "val/none/1.jpg", "val/weld/2.jpg", "train/cut/3.jpg"]):
        save_photo(tmp_path / name, seed)
    assert read_dataset(tmp_path).verbs == ("cut",)
    scores = ([0.9, 0.8], [0.7], [0.6])
    result = evaluate(tmp_path, predicted(*([(ANN, "weld", None, None, x) for x in its] for its in scores)))
    assert (result.protocol, result.headline) == ("photo", pytest.approx(100 * (1 + 2 / 3) / 2))


def test_a_dataset_without_its_label_file_is_no_action(tmp_path):
    save_photo(tmp_path / "images/a.jpg")
    with pytest.raises(PrttError, match="no label file"):
        read_dataset(tmp_path)

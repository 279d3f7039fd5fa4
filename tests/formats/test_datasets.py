import gzip
import tarfile
from collections import Counter

import pytest

from prtt import PrttError
from prtt.formats import sources
from prtt.formats.datasets import SCORING_SPLITS, read_dataset
from prtt.formats.problems import DataError
from tests.formats.samples import COCO_NAME, HICO_EMPTY, HICO_NAME, HICO_PAIRS, content, pairs, write


@pytest.mark.parametrize("name", ["test_hico.json", "instances_test2015.json", "hake.json", "anno_bbox.mat"])
def test_every_hico_format_gives_the_same_pairs(tmp_path, name):
    dataset = read_dataset(write(tmp_path, name), "test")
    assert pairs(dataset) == Counter(HICO_PAIRS)
    assert [photo.file_name for photo in dataset.photos] == [HICO_NAME, HICO_EMPTY]
    assert (dataset.benchmark, dataset.image_dir) == ("hico", None)


def test_upt_object_order_does_not_matter(tmp_path):
    file = content("instances_test2015.json")
    file["annotation"][0]["object"] = [3, 3]  # COCO's order
    assert pairs(read_dataset(write(tmp_path, "instances_test2015.json", file))) == Counter(HICO_PAIRS)


def test_qpic_training_boxes_count_from_zero(tmp_path):
    file = content("test_hico.json")[:1]
    file[0]["file_name"] = "HICO_train2015_00000001.jpg"
    assert read_dataset(write(tmp_path, "trainval_hico.json", file)).photos[0].instances[0].box == (11, 21, 111, 221)


def test_qpic_vcoco_has_no_object_at_minus_one_and_unlabelled_people(tmp_path):
    boxes = [{"bbox": [0, 0, 9, 9], "category_id": 1}, {"bbox": [5, 5, 8, 8], "category_id": 1}]
    links = [{"subject_id": 0, "object_id": -1, "category_id": 1}]
    file = [{"file_name": COCO_NAME, "annotations": boxes, "hoi_annotation": links}]
    dataset = read_dataset(write(tmp_path, "test_vcoco.json", file))
    assert list(pairs(dataset)) == [(COCO_NAME, (0, 0, 9, 9), "stand", None, None)]
    assert [person.interactions_labelled for person in dataset.photos[0].instances] == [True, False]


def test_other_qpic_datasets_get_numbered_classes(tmp_path):
    file = content("test_hico.json")[:1]
    file[0]["file_name"] = "trainval_000000.png"
    dataset = read_dataset(write(tmp_path, "hoia.json", file))
    assert (dataset.verbs, dataset.objects) == (("verb_37", "verb_77"), ("person", "object_4"))


def test_vcoco_roles_are_stored_role_by_role(tmp_path):
    dataset = read_dataset(write(tmp_path, "vcoco_test.json"))
    (photo,) = dataset.photos
    found = {(label.person, label.verb): label.object for label in photo.labels}
    assert found == {
        (0, "cut_instr"): 2,
        (0, "cut_obj"): 3,
        (1, "cut_instr"): None,
        (1, "cut_obj"): 3,
        (1, "stand"): None,
    }
    assert [photo.instances[at].interactions_labelled for at in (0, 1, 4)] == [True, True, False]


def test_mat_gives_rare_classes_and_the_objects_of_invisible_labels(tmp_path):
    dataset = read_dataset(write(tmp_path, "anno_bbox.mat"), "test2015")
    assert set(range(600)) - dataset.rare_classes == {146}
    assert [photo.present_objects for photo in dataset.photos] == [("motorcycle",), ("airplane",)]


def test_hake_reads_from_its_archive_with_part_states(tmp_path):
    with tarfile.open(tmp_path / "hake.tar.gz", "w:gz") as archive:
        archive.add(write(tmp_path / "inner", "hake.json").parent, "inner")
    labels = read_dataset(tmp_path / "hake.tar.gz").photos[0].labels
    assert [label.part_states for label in labels] == [((6, 0),), ((4, 0),)]


@pytest.mark.parametrize(
    ("labels", "images", "photo"),
    [
        ("hico_20160224_det/anno_bbox.mat", "hico_20160224_det/images/test2015", HICO_NAME),
        ("annotations/test_hico.json", "images/test2015", HICO_NAME),
        ("hicodet/instances_test2015.json", "hicodet/hico_20160224_det/images/test2015", HICO_NAME),
        ("Annotations/hake.json", "images/hico_20160224_det/images/test2015", HICO_NAME),
        ("instances_vcoco_test.json", "mscoco2014/val2014", COCO_NAME),
        ("data/vcoco/vcoco_test.json", "coco/images/val2014", COCO_NAME),
        ("labels.csv", "images", "b.jpg"),
        ("labels.csv", "", "b.jpg"),
    ],
)
def test_labels_and_photos_are_found_in_a_downloaded_folder(tmp_path, labels, images, photo):
    write((tmp_path / labels).parent, (tmp_path / labels).name)
    (tmp_path / images).mkdir(parents=True, exist_ok=True)
    (tmp_path / images / photo).touch()
    assert read_dataset(tmp_path, prefer=SCORING_SPLITS).image_dir == tmp_path / images


def test_splits_are_chosen_by_name(tmp_path):
    write(tmp_path, "my_train.json", content("ours.json"))
    write(tmp_path, "validation.json", content("hake.json"))
    assert read_dataset(tmp_path).benchmark is None
    assert read_dataset(tmp_path, "val").benchmark == read_dataset(tmp_path, prefer=SCORING_SPLITS).benchmark == "hico"
    with pytest.raises(PrttError, match="no split 'test': choose one of train, val"):
        read_dataset(tmp_path, "test")
    with pytest.raises(PrttError, match="holds none of the photos"):
        read_dataset(tmp_path, images=tmp_path)


def test_every_problem_is_named_by_record_and_field(tmp_path):
    file = content("ours.json")
    file["annotations"][2]["category_id"] = 5
    file["annotations"][3]["image_id"] = 8
    file["interactions"][1] |= {"person_id": 13, "verb": "wav"}
    path = write(tmp_path, "ours.json", file)
    with pytest.raises(DataError, match="and 2 more") as caught:
        read_dataset(path)
    other = "COCO_val2014_000000000008.jpg"
    assert caught.value.problems == [
        f"{path}: annotations[2].category_id: no category has the id 5",
        f"{path}: interactions[0].object_id: annotation 14 is in {other}, the person in {COCO_NAME}",
        f"{path}: interactions[1].verb: 'wav' is not listed in `verbs`",
    ]


@pytest.mark.parametrize(
    ("name", "raw", "cause"),
    [
        ("a.json", b"", "is empty"),
        ("a.json", b'{"images": [],\n}', "line 2, column 1: not valid JSON"),
        ("a.json", b'{"images": [], "annotations": [], "categories": [], "verbs": ["a"]}', "interactions: is missing"),
        ("a.json", b'[{"image_id": 1, "bbox": []}]', "results list .* --detections"),
        ("a.json", b'[{"image": "a.jpg", "annotator": 1, "annotation_id": 1}]', "JSON-MIN export has no relations"),
        ("a.json", b"[" * 100_000, "nested too deeply"),
        ("a.json", b"[1]", "not labels in the JSON format of"),
        ("a.json.gz", b"{}", "cannot read"),
        ("a.mat", b"text", "not a readable MAT file"),
        ("a.xlsx", b"PK", "CSV UTF-8"),
        ("a.pkl", b"\x80\x02].", "not a kind of label file"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, raw, cause):
    (tmp_path / name).write_bytes(raw)
    with pytest.raises(PrttError, match=cause):
        read_dataset(tmp_path / name, "test")


def test_the_size_limit_counts_unpacked_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_BYTES", 1000)
    (tmp_path / "a.json.gz").write_bytes(gzip.compress(b" " * 2000))
    with pytest.raises(PrttError, match="larger than the limit"):
        read_dataset(tmp_path / "a.json.gz")


def test_qpic_and_upt_agree_on_real_hico_pairs(data):
    qpic = pairs(read_dataset(data / "formats/test_hico.json"))
    upt = pairs(read_dataset(data / "labels/instances_test2015.json"))
    names = {pair[0] for pair in qpic}
    assert upt.total() == 33_405
    assert qpic == Counter({pair: count for pair, count in upt.items() if pair[0] in names})

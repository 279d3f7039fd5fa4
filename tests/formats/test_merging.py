from prtt.core.annotations import Dataset, Instance, Label, Photo
from prtt.formats.datasets import read_dataset
from prtt.formats.merging import merge_redrawn
from tests.formats.samples import pairs, write


def two_people(labels, shift=1, **options):
    people = [Instance((0, 0, 100, 100), "person"), Instance((shift, 0, 100 + shift, 100), "person")]
    photo = Photo("a.jpg", instances=[*people, Instance((0, 0, 100, 100), "horse")], labels=labels)
    return merge_redrawn(Dataset([photo], ("ride", "hug"), ("person", "horse"), **options)).photos[0]


def test_redrawn_boxes_become_their_mean_and_keep_part_states(tmp_path):
    dataset = read_dataset(write(tmp_path, "hake.json"))
    before = pairs(dataset)
    photo = merge_redrawn(dataset).photos[0]
    assert [instance.box for instance in photo.instances] == [(11, 20, 111, 222), (50, 100, 200, 230)]
    assert photo.labels == [Label(0, 1, "hold", ((6, 0),)), Label(0, 1, "ride", ((4, 0),))]
    assert pairs(dataset) == before


def test_labels_that_become_equal_join_their_part_states():
    photo = two_people([Label(0, 2, "ride", ((4, 0),)), Label(1, 2, "ride", ((6, 0),))])
    assert photo.labels == [Label(0, 1, "ride", ((4, 0), (6, 0)))]


def test_things_known_to_differ_stay_apart():
    riders = [Label(0, 2, "ride"), Label(1, 2, "ride")]
    assert len(two_people(riders, benchmark="hico").instances) == 3
    assert len(two_people(riders, distinct=True).instances) == 3
    assert len(two_people(riders, shift=25).instances) == 3
    assert len(two_people([Label(0, 1, "hug")]).instances) == 3

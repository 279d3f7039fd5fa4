import numpy as np

from prtt.core.annotations import Dataset, Instance, Label, Photo
from prtt.core.classes import OBJECTS
from prtt.training.data.examples import to_examples

VERBS = ("hold", "look", "stand")


def example(instances, labels, name="a.jpg", size=(200, 100), folder=None, verbs=VERBS):
    """`instances` are (class, box) or whole records, and `labels` are the fields of `Label`."""
    instances = [x if isinstance(x, Instance) else Instance(x[1], x[0]) for x in instances]
    photo = Photo(name, *size, instances, [Label(*fields) for fields in labels])
    return to_examples(Dataset([photo], verbs, OBJECTS, folder), verbs, OBJECTS)[0]


def with_keypoint(box, joint, x, y):
    keypoints = np.zeros((17, 3))
    keypoints[joint] = x, y, 2
    return Instance(box, "person", keypoints=tuple(keypoints.ravel()))

"""Small datasets and predictions, written in a line."""

from prtt.core.annotations import Photo
from prtt.core.interactions import Interaction
from prtt.formats.fields import PairList, dataset_of
from prtt.result import Result

ANN, BOB = (0, 0, 100, 200), (300, 0, 400, 200)
CUP, MUG, NOWHERE = (50, 50, 90, 90), (350, 50, 390, 90), (500, 300, 600, 400)


def labelled(*photos, **facts):
    """Each photo is a list of (person box, verb, object box, object). They are named 0.jpg, 1.jpg, ..."""
    lists = [PairList(Photo(f"{number}.jpg", 640, 480, image_id=number)) for number in range(len(photos))]
    for pairs, rows in zip(lists, photos, strict=True):
        for row in rows:
            pairs.add(*row)
    dataset = dataset_of([pairs.photo for pairs in lists])
    for name, value in facts.items():
        setattr(dataset, name, value)
    return dataset


def predicted(*photos):
    """As `labelled`, with a score at the end of each row."""
    return [
        Result(f"{number}.jpg", 640, 480, [Interaction(p, o, name, verb, score) for p, verb, o, name, score in rows])
        for number, rows in enumerate(photos)
    ]

"""A model's predictions for the photos of a dataset."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from prtt.core.annotations import Dataset
from prtt.core.classes import HICO_VERBS, VCOCO_VERBS
from prtt.core.errors import PrttError
from prtt.core.taught import OWN
from prtt.formats.fields import spelling_key
from prtt.result import Result

if TYPE_CHECKING:
    from prtt.inference.detector import Detector

_BENCHMARK_VERBS = {"vcoco": VCOCO_VERBS, "hico": HICO_VERBS}


def predictions_of(
    detector: "Detector",
    dataset: Dataset,
    *,
    vocabulary: str | None = None,
    top_k: int = 100,
    on_error: Callable[[PrttError], None] | None = None,
) -> Iterator[Result]:
    """The `top_k` best interactions of each photo, whatever their score, under the photo's name in the labels.

    The vocabulary defaults to the model's own, or else its one that has all the dataset's verbs; the names of action
    folders are typed. A photo that cannot be read raises, or goes to `on_error` and is skipped.
    """
    require_photos(dataset)
    typed: dict[str, Any] = {"verbs": dataset.verbs} if vocabulary is None and dataset.photo_level else {}
    if vocabulary is None and not typed and OWN not in detector.vocabularies:
        labelled = set(map(spelling_key, dataset.verbs))
        fitting = (name for name, verbs in _BENCHMARK_VERBS.items() if labelled <= set(map(spelling_key, verbs)))
        vocabulary = next((name for name in fitting if name in detector.vocabularies), None)
    paths = [path for photo in dataset.photos if (path := dataset.path_of(photo))]
    results = detector.predict_many(paths, vocabulary=vocabulary, threshold=0.0, top_k=top_k, **typed)
    for photo, result in zip(dataset.photos, results, strict=True):
        if not isinstance(result, PrttError):
            yield replace(result, image=photo.file_name)
        elif on_error is None:
            raise result
        else:
            on_error(result)


def require_photos(dataset: Dataset, user: str = "a model") -> None:
    if dataset.ambiguous:
        raise PrttError(dataset.ambiguous[0])
    if dataset.image_dir is None:
        name = dataset.photos[0].file_name
        raise PrttError(f"{user} needs the photos, such as {name}, and none was found: give their folder as --images")

"""The verbs and objects of a run: the benchmark's, or those of the user's own labels."""

from prtt.core.annotations import Dataset
from prtt.core.classes import OBJECTS
from prtt.core.errors import PrttError
from prtt.model.config import LearnedQueriesConfig, ModelConfig, OwnVocabulary


def check_classes(config: ModelConfig, dataset: Dataset) -> None:
    assert isinstance(config.pair_stage, LearnedQueriesConfig)
    labels = [label for photo in dataset.photos for label in photo.labels]
    unknown = [f"the verb {verb!r}" for verb in sorted({label.verb for label in labels} - set(config.verbs))]
    unknown += [f"the object {name!r}" for name in _categories(dataset) if name not in config.objects]
    if not config.pair_stage.no_object and any(label.object is None for label in labels):
        unknown.append("a verb without an object")
    if unknown:
        raise PrttError(
            f"the labels have {unknown[0]}, which this recipe's benchmark lacks: "
            "choose the other benchmark's recipe, or give --set own_classes=true"
        )


def with_own_classes(config: ModelConfig, train: Dataset) -> ModelConfig:
    """The labelled verbs. The objects that COCO lacks follow COCO's, whose rows of DETR's class head stay."""
    stage = config.pair_stage
    assert isinstance(stage, LearnedQueriesConfig)
    new = [name for name in _categories(train) if name not in OBJECTS]
    if new and stage.person_pointer:
        raise PrttError(f"frozen DETR cannot learn the object {new[0]!r}: set model.pair_stage.person_pointer=false")
    used = {
        (label.verb, None if label.object is None else photo.instances[label.object].category)
        for photo in train.photos
        for label in photo.labels
    }
    bare, transitive = ({verb for verb, name in used if (name is None) == alone} for alone in (True, False))
    acted_on = sorted({name for _, name in used if name is not None})
    changes = {
        "objects": (*OBJECTS, *new),
        "verbs": tuple(sorted(bare | transitive)),
        "vocabularies": OwnVocabulary(objects=acted_on, bare=sorted(bare), transitive=sorted(transitive)),
        "pair_stage": stage.model_copy(update={"no_object": bool(bare)}),
    }
    return config.model_copy(update=changes)


def _categories(dataset: Dataset) -> list[str]:
    return sorted({instance.category for photo in dataset.photos for instance in photo.instances})

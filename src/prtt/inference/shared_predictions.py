"""A dataset's predictions, made by all the processes together."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from prtt.core.annotations import Dataset
from prtt.core.errors import PrttError
from prtt.evaluation.running import predictions_of
from prtt.result import Result
from prtt.runtime.processes import ProcessGroup

if TYPE_CHECKING:
    from prtt.inference.detector import Detector


def shared_predictions(
    detector: "Detector",
    dataset: Dataset,
    group: ProcessGroup,
    on_error: Callable[[PrttError], None] | None = None,
    watch: Callable[[Iterator[Result], int], Iterator[Result]] | None = None,
    **options: Any,
) -> Iterable[Result]:
    """`predictions_of` the whole dataset, in its order, each photo once. `watch` sees this process's share go by."""
    share = replace(dataset, photos=list(group.share(dataset.photos)))
    errors: list[PrttError] = []
    results = predictions_of(detector, share, on_error=on_error if group.size == 1 else errors.append, **options)
    results = results if watch is None else watch(results, len(share.photos))
    if group.size == 1:
        return results
    everything = group.joined(list(results))
    for error in group.joined(errors):
        if on_error is None:
            raise error
        on_error(error)
    return everything

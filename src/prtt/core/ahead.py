"""Work done on other threads while the caller uses the earlier results."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import repeat
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def mapped_ahead(
    function: Callable[[T], R],
    items: Iterable[T],
    ahead: int,
    threads: int,
    borrowed: Callable[[T], bool] = lambda item: False,
) -> Generator[R, None, None]:
    """`map`, up to `ahead` items early. A `borrowed` item is finished with before the next is asked for."""
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[R]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if borrowed(item):
                pending[-1].result()
            if len(pending) > ahead:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def read_ahead(items: Generator[T, None, None], ahead: int) -> Generator[T, None, None]:
    """`items`, none of which is None, made on another thread. Closing this closes them."""
    with closing(items), closing(mapped_ahead(lambda _: next(items, None), repeat(None), ahead, 1)) as made:
        while (item := next(made)) is not None:
            yield item

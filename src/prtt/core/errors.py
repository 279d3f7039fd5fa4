"""The error a user can act on."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class PrttError(Exception):
    """A mistake in the input or the set-up. The message is one line that names the cause."""


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Wrap the imports of an optional feature, so that a missing package names its install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise PrttError(
            f'{feature} needs the package {error.name}: run {sys.executable} -m pip install "prtt-hoi[{extra}]"'
        ) from error

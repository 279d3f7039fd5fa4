"""Frozen networks, by their name on the model hub or from a folder."""

import os
from pathlib import Path

from prtt.core.errors import PrttError
from prtt.core.text import printable


def fetch(source: str, *file_names: str) -> Path:
    """The folder that holds the named files of a model. Only missing files are asked of the hub."""
    if os.path.isdir(source):  # noqa: PTH112 (never raises)
        for name in file_names:
            if not (Path(source) / name).is_file():
                raise PrttError(f"{source} has no {name}: give a folder with the model as the hub stores it")
        return Path(source)
    return [_download(source, name) for name in file_names][-1].parent


def _download(source: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(source, name)
        return Path(cached if isinstance(cached, str) else hf_hub_download(source, name))
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        raise PrttError(
            f"cannot download {printable(source)} from huggingface.co ({type(error).__name__}): check the name and the "
            "connection, or copy the model to a folder and name that folder in the model's config.json"
        ) from error

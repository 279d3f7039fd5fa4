"""Frozen networks, by their name on the model hub or from a folder."""

import errno
import os
import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.request import getproxies

from prtt.core.errors import PrttError
from prtt.core.text import printable

COMMITS = {
    "facebook/detr-resnet-50": "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "google/siglip2-base-patch16-224": "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    "google-bert/bert-base-uncased": "86b5e0934494bd15c9632b12f734a8a67f723594",
}
"""Trained weights and INT8 ranges fit only these versions. Any other model is taken from its main branch."""

_WEIGHTS = "model.safetensors"
_TEXT_FILES = {
    "google/siglip-base-patch16-224": ("config.json", "tokenizer_config.json", "spiece.model"),
    "google/siglip2-base-patch16-224": ("config.json", "tokenizer_config.json", "tokenizer.model"),
}
"""Only typed phrases need these. They come with the weights, so that after one run typed phrases work offline too."""

_DISK_ERRORS = {errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOSPC, errno.EDQUOT, errno.ENOTDIR, errno.EEXIST}


def is_folder(source: str) -> bool:
    return os.path.isdir(source)  # noqa: PTH112 (never raises)


def fetch(source: str, *file_names: str) -> Path:
    """The folder that holds the named files of a model. Only missing files are asked of the hub."""
    if is_folder(source):
        for name in file_names:
            if not (Path(source) / name).is_file():
                raise PrttError(f"{source} has no {name}: give a folder with the model as the hub stores it")
        return Path(source)
    return [_download(source, name) for name in file_names][-1].parent


def fetch_matching(source: str, patterns: Sequence[str]) -> Path:
    """The same for a model whose file names are not known. This always asks the hub for their list."""
    from huggingface_hub import hf_hub_download, list_repo_files

    commit = COMMITS.get(source)
    with _downloading(source):
        names = list_repo_files(source, revision=commit)
        wanted = [name for name in names if "/" not in name and any(map(Path(name).match, patterns))]
        wanted.sort(key=lambda name: name.endswith(".safetensors"))  # so weights in the cache show that the rest is
        return [Path(hf_hub_download(source, name, revision=commit)) for name in wanted][-1].parent


def load_whole(model_class: Any, folder: Path, source: str) -> Any:
    """A `transformers` model in 32 bits. That library would fill missing weights with random numbers."""
    from transformers import AutoConfig

    config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    for part in (config, getattr(config, "backbone_config", None)):
        if getattr(part, "use_pretrained_backbone", False):  # it would be downloaded, only to be overwritten
            part.use_pretrained_backbone = False  # type: ignore[union-attr]
    safe = {"config": config, "use_safetensors": True, "trust_remote_code": False}
    reported = {"output_loading_info": True, "ignore_mismatched_sizes": True}  # its own error points to a hidden log
    model, report = model_class.from_pretrained(folder, dtype="float32", **safe, **reported)
    if unfit := sorted(report["mismatched_keys"]):
        raise PrttError(f"the weights of {source} do not fit its config.json, such as {unfit[0][0]}")
    if missing := sorted(report["missing_keys"]):
        raise PrttError(f"{source} is not a whole model: it lacks {len(missing)} weights, such as {missing[0]}")
    return model.eval()


@contextmanager
def explained(failure: str) -> Iterator[None]:
    """Keep `transformers` quiet, and make one line of the errors of JSON, safetensors and torch that it passes on."""
    from transformers import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except PrttError:
        raise
    except Exception as error:  # for a missing package, the first line names it
        raise PrttError(f"{failure} ({_first_line(error)})") from error
    finally:
        logging.set_verbosity(verbosity)


def _first_line(error: BaseException) -> str:
    return printable(str(error).strip().partition("\n")[0] or type(error).__name__)


def _download(source: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    commit = COMMITS.get(source)
    with _downloading(source, name):
        cached = try_to_load_from_cache(source, name, revision=commit)
        if isinstance(cached, str):
            return Path(cached)
        for companion in _TEXT_FILES.get(source, ()) if name == _WEIGHTS else ():
            hf_hub_download(source, companion, revision=commit)
        return Path(hf_hub_download(source, name, revision=commit))


@contextmanager
def _downloading(source: str, name: str = "files") -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        raise PrttError(f"cannot download {printable(source)}: {_cause(error, name)}") from error


def _cause(error: BaseException, name: str) -> str:
    """The client reports most failures as "check your connection", with the real one further down the chain."""
    from huggingface_hub import constants, errors

    chain = [error]
    while (earlier := chain[-1].__cause__ or chain[-1].__context__) and earlier not in chain:
        chain.append(earlier)
    disk = f"the cache {constants.HF_HUB_CACHE} cannot be written ({{}}): set HF_HOME to a folder that can"
    known = {
        errors.HFValidationError: "it is neither a folder nor a name on the model hub, such as owner/model",
        errors.OfflineModeIsEnabled: "it is not in the cache, and offline mode is on: unset HF_HUB_OFFLINE (and "
        "TRANSFORMERS_OFFLINE), or run `prtt download` on another machine and copy its HF_HOME",
        errors.GatedRepoError: "its owner restricts it: ask for access on the model hub, then run `hf auth login`",
        errors.RepositoryNotFoundError: "there is no such folder, and the model hub has no public model of that name",
        errors.RevisionNotFoundError: "the model hub, or the mirror in HF_ENDPOINT, lacks the commit that PRTT needs",
        errors.RemoteEntryNotFoundError: f"it has no {name} on the model hub",
        ssl.SSLCertVerificationError: "the server's certificate is not trusted: behind a proxy that inspects "
        "traffic, set SSL_CERT_FILE to that proxy's certificate",
    }
    for link in chain:
        if isinstance(link, OSError) and link.errno in _DISK_ERRORS and (link.filename or link is error):
            return disk.format(link.strerror)
        for kind, message in known.items():
            if isinstance(link, kind):
                return message
        if isinstance(link, errors.HfHubHTTPError):
            return f"the model hub, or a proxy on the way, answered with HTTP status {link.response.status_code}"
    detail = _first_line(chain[-1])
    if getproxies().keys() & {"https", "http", "all"}:  # its address may hold a password, so it is not shown
        return f"no connection through the proxy ({detail}): check HTTPS_PROXY, or the system's proxy settings"
    return f"no connection to the model hub ({detail}): check the network, or set HTTPS_PROXY if you need a proxy"

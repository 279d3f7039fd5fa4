"""Frozen networks, by their name on the model hub or from a folder."""

import errno
import os
import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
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
    from huggingface_hub import HfApi

    with _explained(source):
        names = HfApi().list_repo_files(source, revision=COMMITS.get(source))
    wanted = [name for name in names if "/" not in name and any(map(Path(name).match, patterns))]
    return fetch(source, *wanted, "config.json")


def _download(source: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    commit = COMMITS.get(source)
    with _explained(source, name):
        cached = try_to_load_from_cache(source, name, revision=commit)
        return Path(cached if isinstance(cached, str) else hf_hub_download(source, name, revision=commit))


@contextmanager
def _explained(source: str, name: str = "files") -> Iterator[None]:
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
    detail = printable(str(chain[-1]).partition("\n")[0] or type(chain[-1]).__name__)
    if getproxies().keys() & {"https", "http", "all"}:  # its address may hold a password, so it is not shown
        return f"no connection through the proxy ({detail}): check HTTPS_PROXY, or the system's proxy settings"
    return f"no connection to the model hub ({detail}): check the network, or set HTTPS_PROXY if you need a proxy"

"""URLs of streams, and how they may be shown."""

import re

_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.I)
# Where the user name starts, also if a `Path` has made one slash of two, or the scheme was forgotten.
_START = re.compile(r"..:/+|^(?=[^/\\]+:[^/\\]*@)")
# Cameras also take passwords as parameters, in the query or the path. Signed URLs carry tokens there.
_SECRET = re.compile(r"(?:pas|pw|psw|token|key|secret|auth|sig|cred|session)[a-z_-]{0,20}=([^&]*)", re.I)


def is_url(source: object) -> bool:
    return isinstance(source, str) and _URL.match(source) is not None


def without_secrets(url: str) -> str:
    """All before the last `@` goes, since a password may hold any character. A file's path stays as it is."""
    if (start := _START.search(url)) is None:
        return url
    scheme, rest = url[: start.end()], url[start.end() :]
    shown, position = "", rest.rfind("@") + 1
    for match in _SECRET.finditer(rest):
        if match.end() > position:
            shown, position = f"{shown}{rest[position : match.start(1)]}***", match.end()
    return scheme + shown + rest[position:]

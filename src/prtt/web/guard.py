"""What a request must pass before its body is read: its host, its origin, its size and a place in the queue."""

import ipaddress
from collections.abc import Iterable
from urllib.parse import urlsplit

import anyio
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from prtt.core.text import printable
from prtt.web.limits import Limits

_DRAIN_SECONDS = 10
_RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def problem_response(error: HTTPException) -> JSONResponse:
    """The one form that every failure takes."""
    return JSONResponse({"detail": printable(error.detail)}, error.status_code, error.headers)


class Guard:
    """ASGI middleware. Starlette's own host and size checks answer without naming the limit or the remedy."""

    def __init__(self, app: ASGIApp, limits: Limits, hosts: Iterable[str]) -> None:
        self._app, self._limits = app, limits
        names = (_host_name(f"//{host}") for host in hosts)
        self._hosts = {name for name in names if name and not _is_address(name)}
        self._admitted = 0  # only the event loop touches it

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_RESPONSE_HEADERS)
            await send(message)

        headers, queues = Headers(scope=scope), scope["method"] == "POST"
        try:
            self._check_sender(headers)
            self._check_size(int(headers.get("content-length", 0)))
            if queues and self._admitted >= self._limits.queue:
                detail = f"busy: the queue is full ({self._limits.queue} requests); try again shortly"
                raise HTTPException(503, detail, {"Retry-After": "1"})
        except HTTPException as refusal:
            if "expect" not in headers:  # such a client sends no body until it is asked to
                await _drain(receive)
            await problem_response(refusal)(scope, receive, send_with_headers)
            return
        self._admitted += queues
        try:
            await self._app(scope, self._metered(receive), send_with_headers)
        finally:
            self._admitted -= queues

    def _check_sender(self, headers: Headers) -> None:
        # A stranger's page can point its own domain at this machine (DNS rebinding), but cannot own an address.
        host = headers.get("host", "")
        name = _host_name(f"//{host}")
        if not (name == "localhost" or name in self._hosts or _is_address(name)):
            raise HTTPException(403, f"the host name '{name}' is not allowed; start the server with --allow-host NAME")
        # Browsers let any page post a form to any server, and say in Origin which page did.
        origin = headers.get("origin")
        if origin is not None and origin.partition("://")[2] != host and _host_name(origin) not in self._hosts:
            raise HTTPException(403, f"requests from other web pages are refused, and this one came from {origin}")

    def _check_size(self, size: int) -> None:
        if size > self._limits.upload_mb * 10**6:
            raise HTTPException(413, f"the upload is over the limit of {self._limits.upload_mb} MB")

    def _metered(self, receive: Receive) -> Receive:
        """Count a body that did not state its length, and let no stalled upload keep its place in the queue."""
        size, uploading = 0, True

        async def metered() -> Message:
            nonlocal size, uploading
            with anyio.move_on_after(self._limits.stall_seconds if uploading else None):
                message = await receive()
                size, uploading = size + len(message.get("body", b"")), message.get("more_body", False)
                self._check_size(size)
                return message
            raise HTTPException(408, f"the upload stalled for {self._limits.stall_seconds:g} seconds")

        return metered


async def _drain(receive: Receive) -> None:
    """Many clients read no answer until they have sent everything, and would see only a broken connection."""
    with anyio.move_on_after(_DRAIN_SECONDS):
        while (await receive()).get("more_body"):
            pass


def _host_name(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True

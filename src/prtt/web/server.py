"""The listening socket, and uvicorn on it."""

import ipaddress
import logging
import os
import socket

import uvicorn
from fastapi import FastAPI

from prtt.core.errors import PrttError

_GRACE_SECONDS = 10  # for requests that are under way when the server is told to stop


def listen(host: str, port: int) -> socket.socket:
    """Take the port; 0 picks a free one. `localhost` and other names with both kinds of address use IPv4."""
    try:
        family, kind, protocol, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        # With the protocol named: asyncio turns Nagle's delay off only for sockets that say they are TCP.
        return socket.socket(family, kind, protocol, socket.create_server(address, family=family).detach())
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        reason = os.strerror(number).lower() if number > 0 else "there is no such host"
        raise PrttError(f"cannot listen on {host}:{port}: {reason}; change --host or --port") from error


def is_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def url_of(listener: socket.socket) -> str:
    """Where a browser on this machine finds it."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class Server(uvicorn.Server):
    """Start it with `.run([listener])`. On SIGTERM or Ctrl-C, photos get their answers, and clips end early."""

    def __init__(self, app: FastAPI, *, log_requests: bool = False) -> None:
        level = "info" if log_requests else "warning"
        super().__init__(uvicorn.Config(app, ws="none", log_level=level, timeout_graceful_shutdown=_GRACE_SECONDS))
        self._service = app.state.service

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._service.stopping = True
        logging.getLogger("prtt").info("Stopping.")
        # After the grace or a second Ctrl-C, uvicorn cancels what is left, and would print a traceback for each.
        logging.getLogger("uvicorn.error").setLevel(logging.CRITICAL)
        await super().shutdown(sockets)

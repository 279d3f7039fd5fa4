"""`prtt serve`."""

from contextlib import suppress
from typing import Annotated

import typer
from typer import Option

from prtt.cli.options import DetectorName, Device, Fast, ModelFolder
from prtt.core.errors import needs_extra
from prtt.web.limits import Limits

_USUAL = Limits()


def serve(
    model: ModelFolder = None,
    detector: DetectorName = None,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Where to listen. 0.0.0.0 opens it to the network.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 picks a free one.")] = 8000,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="A host name it is reached by, besides localhost. Repeatable.")
    ] = None,
    max_upload: Annotated[int, Option(metavar="MB", min=1, help="The largest request.")] = _USUAL.upload_mb,
    max_clip: Annotated[int, Option(metavar="SECONDS", min=1, help="The longest clip.")] = _USUAL.clip_seconds,
    max_queue: Annotated[int, Option(metavar="N", min=1, help='Requests at once; more get "busy".')] = _USUAL.queue,
    fast: Fast = False,
    device: Device = "auto",
    log_requests: Annotated[bool, Option("--log-requests", help="Print a line for each request.")] = False,
) -> None:
    """Serve a web page and an HTTP API."""
    with needs_extra("serve", "prtt serve"):
        import python_multipart  # noqa: F401 (FastAPI would miss it with a traceback)

        from prtt.web import server
        from prtt.web.app import create_app

    with server.listen(host, port) as listener:  # first, so that a port in use is reported without a wait
        typer.echo("Loading the model...", err=True)

        from prtt import Detector

        loaded = Detector.from_pretrained(model, detector=detector, device=device, fast=fast)
        loaded.warm_up()
        hosts = [*(allow_host or []), *([] if server.is_loopback(listener) else [host])]
        app = create_app(loaded, Limits(max_upload, max_clip, max_queue), hosts=hosts)
        if not server.is_loopback(listener):
            typer.echo("warning: there is no login; anyone who can reach this port can use the model", err=True)
        typer.echo(f"Serving on {server.url_of(listener)} (Ctrl-C stops it)", err=True)
        with suppress(KeyboardInterrupt):
            server.Server(app, log_requests=log_requests).run([listener])

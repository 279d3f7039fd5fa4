"""The ASGI application: the API and the page around one detector."""

from __future__ import annotations

import mimetypes
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from prtt.core.errors import PrttError
from prtt.media.images import MAX_PIXELS
from prtt.web import api, page
from prtt.web.guard import Guard, problem_response
from prtt.web.limits import Limits
from prtt.web.service import Service

if TYPE_CHECKING:
    from prtt.inference.detector import Detector

_HOW_TO_UPLOAD = "upload the file itself as multipart form data, in the field 'file'; paths and URLs are not read"


def create_app(detector: Detector, limits: Limits | None = None, *, hosts: Iterable[str] = ()) -> FastAPI:
    """`hosts` are the names it may be reached by, besides localhost and IP addresses."""
    service = Service(detector, limits or Limits())

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with service.threads:
            yield

    app = FastAPI(
        title="PRTT",
        summary="Who does what to which object, and with which body part.",
        description=f"A photo may have up to {MAX_PIXELS // 10**6} megapixels, and a text field up to 1 MB.",
        version=version("prtt-hoi"),
        lifespan=lifespan,
        docs_url=None,  # both of FastAPI's pages load their scripts from a CDN
        redoc_url=None,
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
        form_limits={"max_files": 1, "max_fields": 256, "max_part_size": 2**20},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service = service
    app.add_middleware(Guard, limits=service.limits, hosts=list(hosts))
    for kind in (HTTPException, RequestValidationError, PrttError, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _answer_failure)
    app.include_router(api.router)
    app.include_router(page.router)
    mimetypes.add_type("text/javascript", ".js")  # some Windows registries say text/plain, which browsers will not run
    app.mount("/static", StaticFiles(directory=page.STATIC))
    return app


async def _answer_failure(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException(status_code=400) if "multipart" not in request.headers.get("content-type", "").lower():
            problem = HTTPException(422, _HOW_TO_UPLOAD)  # curl --data-binary calls a bare photo a form
        case HTTPException(status_code=400) if error.detail.startswith("Too many files"):
            problem = HTTPException(400, "send one file in each request, and any detections as a text field")
        case HTTPException():
            problem = error
        case RequestValidationError():
            problem = HTTPException(422, _field_problem(error.errors()[0]))
        case PrttError():
            problem = HTTPException(422, str(error))
        case ClientDisconnect():
            problem = HTTPException(499, "the client has gone")  # nginx's code; it shows only in the log
        case _:
            problem = HTTPException(500, "the server failed; its log has the cause")
    return problem_response(problem)


def _field_problem(error: dict[str, Any]) -> str:
    field = error["loc"][1] if len(error["loc"]) > 1 else "file"
    if field == "file":
        return _HOW_TO_UPLOAD
    if error["type"] == "extra_forbidden":
        return f"there is no option '{field}'; see /docs"
    return f"{field}: {error['msg'][:1].lower()}{error['msg'][1:]}"

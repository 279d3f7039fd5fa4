"""The `prtt` command. Commands import their work when they run, so that `--help` is instant."""

import io
import logging
import sys
from typing import Annotated

import typer

from prtt.cli.ablate import ablate
from prtt.cli.data import data
from prtt.cli.download import download
from prtt.cli.evaluate import evaluate
from prtt.cli.explain import explain
from prtt.cli.export import export
from prtt.cli.predict import predict
from prtt.cli.serve import serve
from prtt.cli.train import train
from prtt.core.errors import PrttError
from prtt.core.text import printable
from prtt.runtime.processes import ProcessGroup

app = typer.Typer(
    help="Find who does what to which object, and with which body part.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("prtt-hoi"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


app.command()(predict)
app.command()(evaluate)
app.command()(train)
app.command()(ablate)
app.command()(explain)
app.command()(export)
app.command()(serve)
app.command()(download)
app.add_typer(data, name="data")


class _Progress(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)  # looked up now, since a progress bar swaps the stream


def main() -> None:
    logger = logging.getLogger("prtt")
    logger.handlers = [_Progress()]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name in another script must not stop a run on Windows
    try:
        logger.setLevel(logging.INFO if ProcessGroup.launched().leads else logging.ERROR)
        app()
    except PrttError as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        sys.exit(1)

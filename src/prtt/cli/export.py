"""`prtt export`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from prtt.cli.options import ModelFolder, TypedVerbs, VocabularyName, words
from prtt.core.errors import PrttError


def export(
    out: Annotated[Path, Argument(metavar="FILE", help="The ONNX file to write.", readable=False)] = Path("prtt.onnx"),
    model: ModelFolder = None,
    vocabulary: VocabularyName = None,
    verbs: TypedVerbs = None,
    threshold: Annotated[
        float | None, Option(metavar="T", min=0, max=1, help="Lower scores become 0. By default, the model's.")
    ] = None,
    fast: Annotated[bool, Option("--fast", help="Trade a little accuracy for speed and a smaller file.")] = False,
) -> None:
    """Write a model as one ONNX file, with its vocabulary."""
    if out.suffix != ".onnx" or out.is_dir():
        raise PrttError(f"cannot write {out}: name a file that ends in .onnx")
    typed = words("--verbs", verbs)

    from prtt.inference.detector import faster
    from prtt.inference.export import export_onnx
    from prtt.model.folder import SHIPPED, Model

    loaded = Model.load(model or SHIPPED)
    typer.echo("Exporting, which takes a minute or two...", err=True)
    export_onnx(faster(loaded) if fast else loaded, out, vocabulary=vocabulary, verbs=typed, threshold=threshold)
    typer.echo(f"Wrote {out} ({out.stat().st_size / 1e6:.0f} MB)", err=True)

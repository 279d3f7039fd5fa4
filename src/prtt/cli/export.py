"""`prtt export`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from prtt.cli.options import Fast, ModelFolder, Threshold, TypedObjects, TypedVerbs, VocabularyName, words
from prtt.core.files import output_suffix, refuse_overwrite


def export(
    out: Annotated[Path, Argument(metavar="FILE", help="The ONNX file to write.", readable=False)] = Path("prtt.onnx"),
    model: ModelFolder = None,
    vocabulary: VocabularyName = None,
    verbs: TypedVerbs = None,
    objects: TypedObjects = None,
    threshold: Threshold = None,
    fast: Fast = False,
) -> None:
    """Write a model as one ONNX file, with its vocabulary."""
    output_suffix(out, [".onnx"])
    refuse_overwrite([], [out])
    typed = words("--verbs", verbs)

    from prtt.inference.detector import faster
    from prtt.inference.export import export_onnx
    from prtt.model.folder import SHIPPED, Model

    loaded = Model.load(model or SHIPPED)
    typer.echo("Exporting, which takes a minute or two...", err=True)
    export_onnx(
        faster(loaded) if fast else loaded,
        out,
        vocabulary=vocabulary,
        verbs=typed,
        objects=words("--objects", objects),
        threshold=threshold,
    )
    typer.echo(f"Wrote {out} ({out.stat().st_size / 1e6:.0f} MB)", err=True)

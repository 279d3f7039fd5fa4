"""`prtt train`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from prtt.cli.options import Images, Labels, MaxSteps, Overrides, Split
from prtt.core.errors import PrttError


def train(
    recipe: Annotated[str, Option(metavar="NAME|FILE", help="finetune, default, a paper-* recipe, or a TOML file.")],
    data: Labels,
    out: Annotated[Path, Option(metavar="DIR", help="The model folder to write. A stopped run continues when rerun.")],
    val: Annotated[
        Path | None, Option(metavar="PATH", help="Validation labels. By default, a share of --data.")
    ] = None,
    images: Images = None,
    split: Split = None,
    max_steps: MaxSteps = None,
    overrides: Overrides = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a model that is already at --out.")] = False,
) -> None:
    """Train a model: on your own verbs, or as the paper does."""
    written = "config.json", "model.safetensors", "detr-pose.safetensors"
    if not overwrite and any((out / name).exists() for name in written):
        raise PrttError(f"{out} already holds a model: choose another --out, or give --overwrite")

    from prtt.runtime.processes import ProcessGroup
    from prtt.training.engine.job import Job
    from prtt.training.recipes import PaperRecipe, PoseRecipe, load_recipe

    chosen, group = load_recipe(recipe, overrides or ()), ProcessGroup.launched()
    if group.size > 1 and not isinstance(chosen, PaperRecipe):
        raise PrttError("only the paper-* recipes train on several processes: run this one without a launcher")
    job = Job(data, out, val, images, split, max_steps)
    job.depends_on(chosen)
    model = chosen.run(job)
    if group.leads:
        model.save(out)
        job.finish()
        use = "prtt train --set base=" if isinstance(chosen, PoseRecipe) else "prtt predict PHOTO --model "
        print(f"Saved to {out}. Use it with: {use}{out}")

"""`prtt ablate`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from prtt.cli.options import Images, Labels, MaxSteps, Overrides, words
from prtt.core.errors import PrttError


def ablate(
    recipe: Annotated[
        str, Option(metavar="NAME|FILE", help="A paper-* recipe, pairs for the shipped pair stage, or a TOML file.")
    ],
    data: Labels,
    out: Annotated[Path, Option(metavar="DIR", help="For table.json and the models. A stopped run continues.")],
    test: Annotated[
        Path | None, Option(metavar="PATH", help="The labels to score. By default, the test split of --data.")
    ] = None,
    val: Annotated[Path | None, Option(metavar="PATH", help="Validation labels, for a paper-* recipe.")] = None,
    images: Images = None,
    rows: Annotated[list[str] | None, Option(metavar="A,B", help="Only these rows, such as base,fr+v+s+is.")] = None,
    seeds: Annotated[int, Option(metavar="N", min=1, help="Runs of each row.")] = 3,
    max_steps: MaxSteps = None,
    overrides: Overrides = None,
) -> None:
    """Train and score each row of the paper's Table 3."""
    from prtt.runtime.processes import ProcessGroup
    from prtt.training.ablation import ROWS, check_row, run_table
    from prtt.training.engine.job import Job
    from prtt.training.paper.trials import paper_trials
    from prtt.training.pretrain.pair_trials import PairStudy
    from prtt.training.recipes import RECIPES, PaperRecipe, load_settings

    studies: dict[str, PaperRecipe | PairStudy] = {name: x for name, x in RECIPES.items() if isinstance(x, PaperRecipe)}
    study, group = load_settings(studies | {"pairs": PairStudy()}, recipe, overrides or ()), ProcessGroup.launched()
    job = Job(data, out, val, images, None, max_steps)
    job.depends_on(study)
    if isinstance(study, PaperRecipe):
        usual, prepare = list(ROWS), partial(paper_trials, study, job, test)
    elif group.size > 1 or val is not None:
        raise PrttError("pairs runs in one process and keeps its last weights: use no launcher and no --val")
    else:
        usual, prepare = [row for row in ROWS if row != "qpic"], partial(study.trials, job, test)
    chosen = list(dict.fromkeys(map(check_row, words("--rows", rows) or usual)))
    paths = [path and str(path.resolve()) for path in (data, test, val, images)]
    table = run_table(prepare, chosen, seeds, out / "table.json", (study, max_steps, paths))
    if group.leads:
        job.finish()
        print(table.markdown(chosen, seeds))

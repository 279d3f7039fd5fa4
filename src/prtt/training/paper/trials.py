"""Table 3 as the paper ran it: each row is a whole run of a recipe."""

from dataclasses import replace
from pathlib import Path

from prtt.evaluation.running import require_photos
from prtt.evaluation.scores import scorable_protocol
from prtt.formats.datasets import SCORING_SPLITS, read_dataset
from prtt.model.folder import Model
from prtt.runtime.processes import ProcessGroup
from prtt.training.ablation import Score, Trial, row_config
from prtt.training.engine.job import Job
from prtt.training.paper.recipe import PaperRecipe, score_of


def paper_trials(recipe: PaperRecipe, job: Job, test: Path | None) -> Trial:
    """Each trial leaves a model folder under the job's. The test labels default to the data's test split."""
    dataset = read_dataset(test or job.data, None if test else "test", job.images, prefer=SCORING_SPLITS)
    protocol, group = scorable_protocol(recipe.protocol, dataset), ProcessGroup.launched()
    require_photos(dataset)

    def trial(row: str, seed: int) -> Score:
        schedule = recipe.schedule.model_copy(update={"seed": seed})
        chosen = recipe.model_copy(update={"model": row_config(recipe.model, row), "schedule": schedule})
        own = replace(job, out=job.out / f"{row}-seed{seed}", _identity=[chosen])
        model = chosen.run(own)
        if group.leads:
            model.save(own.out)
        group.wait()
        score = score_of(Model.load(own.out), dataset, protocol)
        if group.leads:
            own.finish()
        return Score(protocol, score)

    return trial

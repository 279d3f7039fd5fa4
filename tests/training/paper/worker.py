"""A run that leaves its checkpoint, and that can die without warning: DATA OUT STEP_TO_DIE_IN SETTING..."""

import os
import signal
import sys
from pathlib import Path

from prtt.training.engine.job import Job
from prtt.training.engine.updates import Updater
from prtt.training.recipes import load_recipe

if __name__ == "__main__":
    data, out, fatal, *overrides = sys.argv[1:]
    usual = Updater.step

    def step(self, batch, number, rate):
        values = usual(self, batch, number, rate)
        if number + 1 == int(fatal):
            os.kill(os.getpid(), signal.SIGKILL)
        return values

    Updater.step = step
    recipe, job = load_recipe("paper-vcoco-r50", overrides), Job(Path(data), Path(out))
    job.depends_on(recipe)
    recipe.run(job)

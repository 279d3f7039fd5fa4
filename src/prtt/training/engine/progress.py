"""What a run says of itself: on the log, as JSON Lines, and to TensorBoard if that is installed."""

import json
import logging
import time
from importlib.util import find_spec
from pathlib import Path

from prtt.core.errors import PrttError
from prtt.core.files import write_text

log = logging.getLogger(__name__)

_SECONDS = 20


class Progress:
    """Means over about 20 seconds. Records from after `first_step`, which a killed run may have left, are dropped."""

    def __init__(self, folder: Path, first_step: int, steps: int) -> None:
        self._path, self._first_step, self._steps = folder / "log.jsonl", first_step, steps
        self._started = self._written = time.monotonic()
        self._values: dict[str, list[float]] = {}
        self._waited = 0.0
        write_text(self._path, "".join(_lines_until(self._path, first_step)))
        self._board = None
        if find_spec("tensorboard") is not None:
            from torch.utils.tensorboard import SummaryWriter

            self._board = SummaryWriter(str(folder), purge_step=first_step + 1)

    def add(self, step: int, values: dict[str, float], waited: float) -> None:
        """`waited` is how many seconds the step stood still for its data."""
        for name, value in values.items():
            self._values.setdefault(name, []).append(value)
        self._waited += waited
        if (elapsed := time.monotonic() - self._written) > _SECONDS or step == self._steps:
            means = {name: sum(values) / len(values) for name, values in self._values.items()}
            self.write(step, means | {"data_wait": self._waited / max(elapsed, 1e-9)})
            self._values, self._waited, self._written = {}, 0.0, time.monotonic()

    def write(self, step: int, values: dict[str, float]) -> None:
        left = (time.monotonic() - self._started) / (step - self._first_step) * (self._steps - step) / 60
        record = values | {"minutes_left": left}
        try:
            with self._path.open("a", encoding="utf-8") as file:
                file.write(json.dumps({"step": step, **record}) + "\n")
        except OSError as error:
            raise PrttError(f"cannot write {self._path}: {error.strerror}") from error
        if self._board is not None:
            for name, value in record.items():
                self._board.add_scalar(name, value, step)
            self._board.flush()
        figures = ", ".join(f"{name} {value:.3g}" for name, value in values.items())
        log.info("%s: step %d of %d, %s, %.1f min left", self._path.parent.name, step, self._steps, figures, left)

    def close(self) -> None:
        if self._board is not None:
            self._board.close()


def _lines_until(path: Path, step: int) -> list[str]:
    lines = []
    for line in path.read_text("utf-8", "replace").splitlines() if path.is_file() else ():
        try:
            if json.loads(line)["step"] <= step:
                lines.append(line + "\n")
        except (ValueError, KeyError, TypeError):  # half a line
            continue
    return lines

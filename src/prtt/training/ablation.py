"""Table 3: its rows as changes to a model's config, and a run of every row with several seeds."""

import hashlib
import json
import logging
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from prtt.core.errors import PrttError
from prtt.core.files import write_text
from prtt.model.config import ModelConfig
from prtt.runtime.processes import ProcessGroup

log = logging.getLogger(__name__)

ROWS = ("qpic", "base", "v", "fr+v", "fr+v+is", "s+is", "fr+v+s", "v+s+is", "fr+v+s+is")
"""In the paper's order. `qpic` has one decoder; every other row is the base model plus the parts that it names."""
_NAMES = {"fr": "FR", "v": "PSFE_v", "s": "PSFE_s", "is": "IS"}


class Score(NamedTuple):
    protocol: str
    value: float


Trial = Callable[[str, int], Score]
"""Trains a row with a seed, and scores it."""


def check_row(row: str) -> str:
    if row not in ROWS:
        raise PrttError(f"Table 3 has no row {row!r}: choose from {', '.join(ROWS)}")
    return row


def row_config(config: ModelConfig, row: str) -> ModelConfig:
    """The full model `config`, less what the row leaves out."""
    used = set(check_row(row).split("+"))
    if config.parts is None or not config.scoring.interaction_power:
        raise PrttError("Table 3 starts from the full model: leave its parts and its interaction score on")
    parts = config.parts.model_copy(update={"refinement": "fr" in used, "visual": "v" in used, "semantic": "s" in used})
    scoring = config.scoring if "is" in used else config.scoring.model_copy(update={"interaction_power": 0.0})
    changes: dict[str, object] = {"parts": parts if used & {"v", "s"} else None, "scoring": scoring}
    if row == "qpic":  # which has no pairwise NMS either
        changes |= {"category_layers": 0, "scoring": scoring.model_copy(update={"nms_overlap": 1.0})}
    return config.model_copy(update=changes)


def row_title(row: str) -> str:
    return "QPIC" if row == "qpic" else " + ".join(["Base", *(_NAMES[x] for x in row.split("+") if x in _NAMES)])


class Table(BaseModel):
    """The scores so far, which `table.json` keeps so that a stopped run repeats no finished trial."""

    settings: str
    protocol: str = ""
    scores: dict[str, dict[int, float]] = {}

    def markdown(self, rows: Sequence[str], seeds: int) -> str:
        lines = [f"| Row | mAP (protocol {self.protocol}) | Standard deviation | By seed |", "|---|---|---|---|"]
        for row in rows:
            values = [self.scores[row][seed] for seed in range(seeds)]
            spread = f"{statistics.stdev(values):.1f}" if seeds > 1 else "-"
            each = ", ".join(f"{value:.1f}" for value in values)
            lines.append(f"| {row_title(row)} | {statistics.mean(values):.1f} | {spread} | {each} |")
        return "\n".join(lines)


def run_table(prepare: Callable[[], Trial], rows: Sequence[str], seeds: int, path: Path, settings: object) -> Table:
    """Seed by seed, so that an early stop leaves whole columns. `prepare` is called once, if a trial is left."""
    table = _table_at(path, hashlib.sha256(repr(settings).encode()).hexdigest()[:12])
    group, trial = ProcessGroup.launched(), None
    group.wait()
    for seed in range(seeds):
        for row in rows:
            if seed not in table.scores.setdefault(row, {}):
                trial = trial or prepare()
                table.protocol, table.scores[row][seed] = trial(row, seed)
                log.info("%s, seed %d: %.1f", row_title(row), seed, table.scores[row][seed])
                if group.leads:
                    write_text(path, json.dumps(table.model_dump(), indent=1) + "\n")
    return table


def _table_at(path: Path, settings: str) -> Table:
    if not path.exists():
        return Table(settings=settings)
    try:
        table = Table.model_validate_json(path.read_bytes())
    except (OSError, ValidationError) as error:
        raise PrttError(f"{path} is not a table that `prtt ablate` wrote: choose another --out") from error
    if table.settings != settings:
        raise PrttError(f"{path} holds scores for other settings or data: choose another --out")
    return table

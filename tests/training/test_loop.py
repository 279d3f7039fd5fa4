import json
import math
from typing import NamedTuple

import pytest
import torch
from torch import nn

from prtt import PrttError
from prtt.training.engine.loop import Validation, fit
from prtt.training.engine.schedule import Schedule
from prtt.training.engine.updates import MicroBatches

SCHEDULE = Schedule(epochs=1, learning_rate=0.1, weight_decay=0, warmup=0, drop=1, clip=100, checkpoint_seconds=0)


class Numbers(NamedTuple):
    names: tuple[str, ...]
    values: torch.Tensor


class Mean(nn.Module):
    """Learns the mean of a batch of four numbers."""

    def __init__(self):
        super().__init__()
        self.guess = nn.Parameter(torch.zeros(()))

    def forward(self, batch):
        return {"error": (batch.values - self.guess).square().sum() / 4}


def numbers(*values):
    return Numbers(tuple(f"{value}.jpg" for value in values), torch.tensor(values))


def records(folder):
    return [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]


def test_pieces_add_up_to_the_whole_batch(tmp_path):
    whole, pieces = Mean(), Mean()
    fit(whole, lambda step: numbers(step, 1.0, -4.0, 2.0), 5, SCHEDULE, tmp_path / "whole")
    split = SCHEDULE.model_copy(update={"workers": 2})
    fit(
        pieces, lambda step: MicroBatches({0: numbers(step, 1.0, -4.0), 1: numbers(2.0)}), 5, split, tmp_path / "pieces"
    )
    assert pieces.guess.item() == pytest.approx(whole.guess.item())
    assert records(tmp_path / "pieces")[-1]["error"] == pytest.approx(records(tmp_path / "whole")[-1]["error"])


def test_a_loss_that_is_not_finite_names_its_photos_and_keeps_the_checkpoint(tmp_path):
    def batch_at(step):
        return MicroBatches({0: numbers(1.0, 2.0), 1: numbers(3.0, math.nan if step == 2 else 4.0)})

    with pytest.raises(PrttError, match=r"not finite on 3\.0\.jpg, nan\.jpg;.*checkpoint of step 2 is kept"):
        fit(Mean(), batch_at, 5, SCHEDULE, tmp_path)
    kept = torch.load(tmp_path / "checkpoint.pt")
    assert kept["step"] == 2
    assert kept["model"]["guess"].item() == pytest.approx(0.2, abs=0.001)  # two steps of Adam at 0.1


def test_training_ends_with_the_weights_that_validated_best(tmp_path):
    mean = Mean()
    validation = Validation(lambda: -abs(mean.guess.item() - 0.3), every=1, patience=2)
    fit(mean, lambda step: numbers(9.0, 9.0, 9.0, 9.0), 50, SCHEDULE, tmp_path, validation)
    assert mean.guess.item() == pytest.approx(0.3, abs=0.001)
    assert [record["step"] for record in records(tmp_path)] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_learns_the_same_line(precision, tmp_path):
    class Line(nn.Linear):
        def forward(self, x):
            found = super().forward(x)
            assert found.dtype == {"bf16": torch.bfloat16, "fp16": torch.float16}[precision]
            return {"error": (found.float() - 2 * x).square().mean()}

    line, schedule = Line(1, 1), Schedule(epochs=1, learning_rate=0.2, weight_decay=0, precision=precision)
    fit(line, lambda step: torch.tensor([[-1.0], [1.0]]), 100, schedule, tmp_path)
    assert line.weight.item() == pytest.approx(2, abs=0.05)


def test_the_logs_give_losses_the_wait_for_data_and_the_time_left(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    (tmp_path / "log.jsonl").write_text('{"step": 7, "error": 0}\n{"st')  # from a run that died before saving
    fit(Mean(), lambda step: numbers(2.0, 2.0, 2.0, 2.0), 1, SCHEDULE, tmp_path)
    (record,) = records(tmp_path)
    assert (record["step"], record["error"], record["rate"], record["minutes_left"]) == (1, 4, 0.1, 0)
    assert 0 < record["data_wait"] < 1
    assert [(x.step, x.value) for x in events.EventAccumulator(str(tmp_path)).Reload().Scalars("error")] == [(1, 4)]


def test_a_damaged_checkpoint_is_refused(tmp_path):
    (tmp_path / "checkpoint.pt").write_bytes(b"half a file")
    with pytest.raises(PrttError, match="delete it to start again"):
        fit(Mean(), lambda step: numbers(1.0), 1, SCHEDULE, tmp_path)

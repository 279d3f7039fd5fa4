"""How a run is split, among processes or by a crash, does not change what it learns."""

import json
import signal

import pytest
import torch

from tests.launching import launch
from tests.training.paper.layouts import SMALL


def trained(processes, data, out, *overrides, die_in=0):
    ran = launch(processes, "tests.training.paper.worker", data, out, die_in, *SMALL, *overrides)
    assert ran.returncode == (-signal.SIGKILL if die_in else 0), ran.stderr
    (path,) = out.glob("work/*/train/checkpoint.pt")
    log = [json.loads(line) for line in path.with_name("log.jsonl").read_text().splitlines()]
    state = torch.load(path)
    if not die_in:
        path.unlink()  # half a gigabyte
    return state, log


def test_two_processes_make_the_update_that_one_makes(base, vcoco, tmp_path):
    # Three micro-batches of the five photos, so one process accumulates and the other does not.
    settings = [f"base={base}", "model.dropout=0", "schedule.batch_size=5", "schedule.epochs=1"]
    (one, first_log), (two, second_log) = (trained(n, vcoco, tmp_path / str(n), *settings) for n in (1, 2))
    # Adam's first moments are the gradients, whose scale its first step would hide.
    gradients = [{key: value["exp_avg"] for key, value in run["optimiser"]["state"].items()} for run in (one, two)]
    assert sum(gradient.square().sum() for gradient in gradients[0].values()).sqrt() == pytest.approx(0.01, rel=0.01)
    torch.testing.assert_close(*gradients, atol=1e-9, rtol=1e-4)
    torch.testing.assert_close(one["model"], two["model"], atol=2e-6, rtol=0)
    for name in ("box", "verb", "auxiliary", "pose"):
        assert second_log[0][name] == pytest.approx(first_log[0][name], rel=1e-6)
    assert two["best_score"] == one["best_score"]


def test_a_run_killed_in_mid_epoch_resumes_to_the_same_weights(base, vcoco, tmp_path):
    settings = [f"base={base}", "schedule.batch_size=2", "schedule.epochs=1.3", "val_share=0"]  # 4 steps, 3 an epoch
    whole, _ = trained(1, vcoco, tmp_path / "whole", *settings)
    killed, _ = trained(1, vcoco, tmp_path / "parts", *settings, "schedule.checkpoint_seconds=0", die_in=2)
    resumed, _ = trained(1, vcoco, tmp_path / "parts", *settings, "schedule.workers=0")
    assert (killed["step"], resumed["step"], whole["step"]) == (1, 4, 4)
    torch.testing.assert_close(resumed["model"], whole["model"], atol=0, rtol=0)

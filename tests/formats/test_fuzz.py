"""Damaged files give a dataset that the rest of the product can use, or a one-line PrttError."""

import json
import random

import pytest

from prtt import PrttError
from prtt.formats.checks import check
from prtt.formats.coco import write_coco
from prtt.formats.datasets import read_dataset
from prtt.formats.merging import merge_redrawn
from prtt.formats.statistics import statistics
from tests.formats.samples import FILES, JSON_FILES, content, write

VALUES = [None, True, -1, 0, 1, 2, 11, 10**30, 0.5, float("nan"), "", "7", "a\nb", "\ud800", "/", [], [0], [[]], {}]


def damaged_value(value, rng):
    if not isinstance(value, dict | list) or not value or rng.random() < 0.08:
        return rng.choice(VALUES)
    at = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.1:
        del value[at]
    else:
        value[at] = damaged_value(value[at], rng)
    return value


def damaged_bytes(raw, rng):
    at = rng.randrange(len(raw))
    filler = rng.choice([b"", b'"', b",", b";", b"\n", b"-", b".", b"9" * 30, b"e9", rng.randbytes(1)])
    return raw[:at] if rng.random() < 0.1 else raw[:at] + filler + raw[at + rng.randrange(3) :]


def fuzz(folder, name, seeds):
    """How many of the damaged copies were refused."""
    path = write(folder, name)
    raw, refused = path.read_bytes(), 0
    for seed in seeds:
        rng = random.Random(seed)
        by_value = name in JSON_FILES and seed % 4
        path.write_bytes(
            json.dumps(damaged_value(content(name), rng)).encode() if by_value else damaged_bytes(raw, rng)
        )
        try:
            dataset = read_dataset(path, "test")
        except PrttError as error:
            assert "\n" not in str(error), seed
            refused += 1
            continue
        check([path], "test")
        write_coco(merge_redrawn(dataset), folder / "out.json")
        assert statistics(dataset).verbs.keys() == set(read_dataset(folder / "out.json").verbs), seed
    return refused


@pytest.mark.parametrize("name", FILES)
def test_damage_is_survived_or_refused_in_one_line(tmp_path, name):
    assert fuzz(tmp_path, name, range(120)) > 20

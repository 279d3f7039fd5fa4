"""Seeded damage for any reader. With PRTT_FUZZ_SECONDS, each test goes on for that many CPU-seconds."""

import copy
import json
import os
import random
import time
from itertools import count

from prtt import PrttError

VALUES = [None, True, -1, 0, 1, 2, 11, 400_000, 10**30, 0.5, 1e-300, float("nan"), float("inf"), [], [0], [[]], {}]
VALUES += ["", " ", "7", "a\nb", "\ud800", "\0", "/", "..", "=1", "person", "é" * 300]
FILLERS = [b"", b"\0", b"\xff" * 4, b"9" * 30, b"e9", *(bytes([byte]) for byte in b"\"',;\t\r\n -.=[]{}\\")]


def damaged(raw, rng, is_json=False):
    """One to four faults, most of which leave JSON well formed."""
    faults = range(rng.choice([1, 1, 2, 3, 4]))
    if is_json and rng.random() < 0.8:
        content = json.loads(raw)
        own = list(_values(content))
        for _ in faults:
            content = _damaged_value(content, own, rng)
        return json.dumps(content).encode()
    for _ in faults:
        raw = _damaged_bytes(raw, rng)
    return raw


def fuzz(path, read, use, quick=120):
    """Damaged copies of `path` are either refused by `read` in one line, or fit for `use`. Both must happen."""
    raw, outcomes = path.read_bytes(), {"used": 0, "refused": 0}
    end = time.process_time() + float(os.environ.get("PRTT_FUZZ_SECONDS", 0))
    for seed in count():
        if seed >= quick and time.process_time() >= end:
            break
        path.write_bytes(damaged(raw, random.Random(seed), path.suffix.startswith(".json")))
        try:
            try:
                content = read(path)
            except PrttError as error:
                assert "\n" not in str(error)
                outcomes["refused"] += 1
            else:
                use(content)
                outcomes["used"] += 1
        except Exception as error:
            error.add_note(f"seed {seed}, left in {path}")
            raise
    print(f"\n{path.name}: {outcomes}")
    assert all(outcomes.values()), outcomes
    return outcomes


def _places(value):
    return list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()


def _values(value):
    yield value
    for place in _places(value):
        yield from _values(value[place])


def _damaged_value(value, own, rng):
    """`own` are the file's values, which are likelier than strange ones to pass the first checks."""
    if not _places(value) or rng.random() < 0.06:
        alike = [other for other in own if type(other) is type(value)]
        return copy.deepcopy(rng.choice(alike if alike and rng.random() < 0.5 else VALUES))
    value, at, fault = copy.copy(value), rng.choice(_places(value)), rng.random()
    if fault < 0.08:
        del value[at]
    elif fault < 0.16 and isinstance(value, list):
        value.append(value[at])
    else:
        value[at] = _damaged_value(value[at], own, rng)
    return value


def _damaged_bytes(raw, rng):
    at, other = rng.randrange(len(raw) + 1), rng.randrange(len(raw) + 1)
    fault = rng.random()
    if fault < 0.05:
        return raw[:at]
    if fault < 0.35:  # the length stays, as it must for a binary file to get past its header
        return raw[:at] + rng.randbytes(1) + raw[at + 1 :]
    filler = raw[other : other + rng.randrange(40)] if fault < 0.55 else rng.choice(FILLERS)
    return raw[:at] + filler + raw[at + rng.choice([0, 1, 2, len(filler)]) :]

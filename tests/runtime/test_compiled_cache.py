import os
import subprocess
import sys

import pytest

from prtt.core.errors import PrttError
from prtt.runtime.compiled_cache import KEPT, cached

CONTENT = bytes(range(256)) * 40 + b"odd"

# Says when it starts to make the entry, and goes on only when it is told to.
MAKER = """
import sys
from prtt.runtime.compiled_cache import cached

def make():
    print("making", flush=True)
    return sys.stdin.readline().strip().encode()

print("asking", flush=True)
print(cached("net", make).tobytes().decode())
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PRTT_CACHE", str(tmp_path))
    return tmp_path / "compiled"


def start_maker():
    process = subprocess.Popen([sys.executable, "-c", MAKER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    assert process.stdout.readline() == "asking\n"
    return process


def never():
    raise AssertionError("it was made again")


def test_an_entry_is_made_once():
    assert cached("net", lambda: CONTENT).tobytes() == CONTENT
    assert cached("net", never).tobytes() == CONTENT


def test_a_second_process_waits_for_the_first_and_takes_its_entry():
    first = start_maker()
    assert first.stdout.readline() == "making\n"
    second = start_maker()
    assert first.communicate("first\n", timeout=60)[0] == "first\n"
    assert second.communicate("second\n", timeout=60)[0] == "first\n"


def test_a_process_killed_while_it_holds_the_lock_blocks_nobody_and_leaves_nothing(cache):
    with start_maker() as killed:
        assert killed.stdout.readline() == "making\n"
        (cache / "net" / ".0123.partial.blob").write_bytes(CONTENT[:100])  # as if it had begun to write
        killed.kill()
    assert start_maker().communicate("again\n", timeout=60)[0] == "making\nagain\n"
    assert {path.name for path in (cache / "net").iterdir()} <= {"model.blob", "lock"}


@pytest.mark.parametrize(
    "damage",
    [lambda x: b"", lambda x: x[:3], lambda x: x[:-500], lambda x: bytes(len(x)), lambda x: x[:99] + b"?" + x[100:]],
    ids=["empty", "tiny", "truncated", "zeros", "one byte"],
)
def test_a_damaged_entry_is_made_again(cache, damage):
    cached("net", lambda: CONTENT)
    blob = cache / "net" / "model.blob"
    blob.write_bytes(damage(blob.read_bytes()))
    assert cached("net", lambda: b"new").tobytes() == b"new"
    assert cached("net", never).tobytes() == b"new"


def test_a_cache_that_cannot_be_written_costs_only_time(cache, caplog):
    cache.write_text("a file is in the way")
    assert cached("net", lambda: CONTENT).tobytes() == CONTENT
    assert "PRTT_CACHE" in caplog.text


def test_a_failure_to_make_is_reported_as_it_is():
    def make():
        raise PrttError("the weights are damaged")

    with pytest.raises(PrttError, match="weights are damaged"):
        cached("net", make)


def test_the_entry_unused_for_longest_makes_room(cache):
    for number in range(KEPT):
        cached(f"net{number}", lambda: CONTENT)
        os.utime(cache / f"net{number}", (1000 + number, 1000 + number))
    cached("net0", never)
    cached("newest", lambda: CONTENT)
    assert {path.name for path in cache.iterdir()} == {"newest", "net0", *(f"net{n}" for n in range(2, KEPT))}

import os
import signal
from pathlib import Path

import pytest

from prtt.batch.journal import open_journal
from tests.cli.predicting import files, lines, photos, python, table, write_boxes
from tests.scenes import scene

ARGUMENTS = ("in", "--jsonl", "out.jsonl", "--draw", "out")


@pytest.fixture
def stopped(run, fake):
    """A run over four photos that was interrupted after three."""
    names = photos(*(f"in/{number}.png" for number in range(4)))
    fake.fail_after = 3
    assert run(*ARGUMENTS)[0] == 130
    fake.fail_after = None
    assert len(lines("out.jsonl")) == 3
    return names


def test_a_rerun_continues_and_leaves_only_its_output(run, fake, stopped):
    assert run(*ARGUMENTS)[0] == 0
    assert fake.seen == stopped[3:]
    continued = lines("out.jsonl")
    assert [name for name in files() if "/" not in name] == ["out.jsonl"]
    run(*ARGUMENTS)
    assert (fake.seen, lines("out.jsonl")) == (stopped, continued)


def test_a_rerun_redoes_a_changed_photo_and_a_lost_picture(run, fake, stopped):
    status = Path(stopped[0]).stat()
    scene(100).save(stopped[0])
    os.utime(stopped[0], ns=(status.st_atime_ns, status.st_mtime_ns))
    Path("out/2.prtt.jpg").unlink()
    run(*ARGUMENTS)
    assert fake.seen == [stopped[0], *stopped[2:]]
    assert [line["interactions"][0]["person_box"][0] for line in lines("out.jsonl")] == [100, 10, 20, 30]


@pytest.mark.parametrize("change", ["model", "option", "journal"])
def test_a_rerun_starts_again_after_a_change(run, fake, stopped, change):
    if change == "model":
        fake.fingerprint = "retrained"
    if change == "journal":
        Path(".out.jsonl.progress").write_text("damaged" * 99)
    assert run(*ARGUMENTS, *["--top-k", "5"] * (change == "option"))[0] == 0
    assert fake.seen == stopped


def test_the_flat_table_and_the_counts_are_whole_after_a_rerun(run, fake):
    names = photos("a.png", "=b.png", "c.png")
    scene(holding=False).save("c.png")
    arguments = [*names, "--csv", "out.csv", "--summary", "sum.csv", "--threshold", "0.1"]
    fake.fail_after = 2
    assert run(*arguments)[0] == 130
    fake.fail_after = None
    assert (run(*arguments)[:2], fake.seen) == ((0, ""), ["c.png"])
    assert [(row["image"], row["phrase"], row["person_x1"]) for row in table("out.csv")] == [
        ("a.png", "holds cup", "0.0"),
        ("a.png", "stands", "0.0"),
        ("'=b.png", "holds cup", "10.0"),
        ("'=b.png", "stands", "10.0"),
        ("c.png", "stands", "20.0"),
    ]
    assert Path("sum.csv").read_text().split() == ["verb,object,count,photos", "stand,,3,3", "hold,cup,2,2"]
    assert run("c.png", "--csv", "-")[1].splitlines() == Path("out.csv").read_text().splitlines()[:1]


def test_an_output_that_is_added_on_the_rerun_gets_every_photo(run, stopped):
    run(*ARGUMENTS, "--csv", "out.csv")
    assert [row["image"] for row in table("out.csv")] == stopped


def test_a_rerun_redoes_the_photos_whose_boxes_have_changed(run, fake):
    arguments = [*photos("0.png", "1.png", "2.png"), "--detections", "boxes.json", "--jsonl", "out.jsonl"]
    write_boxes(1, 2, 3)
    fake.fail_after = 2
    run(*arguments)
    fake.fail_after = None
    write_boxes(1, 50, 3)
    run(*arguments)
    assert fake.seen == ["1.png", "2.png"]
    assert [line["interactions"][0]["person_box"][0] for line in lines("out.jsonl")] == [1, 50, 3]


def test_ctrl_c_leaves_an_earlier_runs_file(run, fake):
    names = photos("a.png", "b.png")
    Path("out.jsonl").write_text("earlier\n")
    fake.fail_after = 1
    run(*names, "--jsonl", "out.jsonl")
    assert Path("out.jsonl").read_text() == "earlier\n"
    assert len(lines("out.jsonl.partial")) == 1


def test_two_runs_cannot_write_one_file(run):
    with open_journal(Path("out.jsonl"), None):
        assert "another run is writing it" in run(*photos("a.png"), "--jsonl", "out.jsonl")[2]


def test_a_killed_process_continues(run, fake):
    names = photos("a.png", "b.png", "c.png")
    killed = python(f"""
import os, prtt, prtt.cli.main, tests.scenes
class Doomed(tests.scenes.SceneDetector):
    from_pretrained = classmethod(lambda cls, *_, **__: cls())
    def predict(self, source, **options):
        return os.kill(os.getpid(), 9) if self.seen[1:] else super().predict(source, **options)
prtt.Detector = Doomed
prtt.cli.main.app(["predict", *{names}, "--jsonl", "out.jsonl"])
""")
    assert killed.returncode == -signal.SIGKILL
    run(*names, "--jsonl", "out.jsonl")
    assert (fake.seen, [line["image"] for line in lines("out.jsonl")]) == (["c.png"], names)


def test_a_full_disk_leaves_whole_lines(fake):
    full = python("""
import resource
from prtt.batch.lines import write_lines
resource.setrlimit(resource.RLIMIT_FSIZE, (25, 25))
with write_lines("out.jsonl") as write:
    for _ in range(3):
        write("123456789\\n")
""")
    assert "PrttError: cannot write out.jsonl" in full.stderr
    assert lines("out.jsonl") == [123456789] * 2

"""The manual's examples, run in a folder that holds the files they name."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from prtt.cli.main import app
from tests.scenes import write_clip
from tests.training.portraits import write_portraits

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# In this order, since later pages use what earlier ones wrote. `test_export` runs the deployment page's script.
RUN = ("own-data", "prediction", "detectors", "video", "formats", "evaluation", "serving", "notebooks")
NEEDS_MORE = ("serve", "hico_20160224_det")


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def commands(script):
    lines = (shlex.split(line, comments=True) for line in script.replace("\\\n", " ").splitlines())
    return [words[words.index("prtt") + 1 :] for words in lines if "prtt" in words]


def prtt(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, (arguments, done.output)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_option_and_link_exists(page):
    for words in (words for kind, text in blocks(page) if kind == "sh" for words in commands(text)):
        command = get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("prtt", words)  # raises on an unknown or missing option
    for name, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        headings = re.findall(r"^#+ (.*)", (page.parent / (name or page.name)).read_text("utf-8"), re.M)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings]


def test_the_examples_run(portrait, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labels = write_portraits(tmp_path / "source", portrait, 6, ("wear", "adjust"))
    shutil.copytree(labels.parent / "images", "my-data/images")
    prtt("data", "convert", labels, "my-data/labels.csv")
    for number, photo in enumerate(sorted(Path("my-data/images").iterdir())):
        (folder := Path("my-photos", ("weld", "grind")[number % 2])).mkdir(parents=True, exist_ok=True)
        shutil.copy(photo, folder)
    Path("photos").mkdir()
    portrait.save("photo.jpg")
    portrait.save("photos/a.jpg")
    write_clip(tmp_path / "clip.mp4", [portrait] * 3)

    for name in RUN:
        if name == "evaluation":
            prtt("data", "convert", labels, "my-data/val.json")
            shutil.copy("draft.jsonl", "results.jsonl")
            shutil.copy("draft.jsonl", "baseline.jsonl")
        for kind, text in blocks(ROOT / "docs" / f"{name}.md"):
            if kind == "python":
                exec(text, {})
            for words in commands(text) if kind == "sh" else ():
                if set(words).isdisjoint(NEEDS_MORE):
                    prtt(*words, *(["--max-steps", "2"] if words[0] == "train" else []))
    written = "my-model/config.json report.html drawn.jpg events.csv annotated.mp4 timeline.png sheet.jpg"
    assert all(Path(name).stat().st_size for name in written.split())

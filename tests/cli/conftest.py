import sys
from types import SimpleNamespace

import pytest

import prtt
from prtt.cli.main import main
from tests.scenes import SceneDetector


@pytest.fixture
def fake(monkeypatch, tmp_path):
    detector = SceneDetector()
    monkeypatch.setitem(vars(prtt), "Detector", SimpleNamespace(from_pretrained=lambda *_, **__: detector))
    monkeypatch.chdir(tmp_path)
    return detector


@pytest.fixture
def run(fake, monkeypatch, capsys):
    def run(*arguments):
        fake.seen.clear()
        monkeypatch.setattr(sys, "argv", ["prtt", "predict", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run

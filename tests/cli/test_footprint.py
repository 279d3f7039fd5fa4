"""What a run of the real model touches besides its outputs."""

import json
import os
import subprocess
import sys
from pathlib import Path

from huggingface_hub.constants import HF_HUB_CACHE

import prtt
from prtt.core.files import cache_dir

# Every connection, fork and write that goes through Python is noted; the first two are also refused.
WATCHED = """
import atexit, json, os, sys

noted = {"contacts": [], "writes": []}

def watch(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "os.fork"):
        noted["contacts"].append(f"{event} {arguments}")
        raise PermissionError(event)
    writes = event == "open" and isinstance(arguments[0], str) and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if writes or event in ("os.mkdir", "os.rename", "os.remove"):
        noted["writes"].append(os.path.abspath(arguments[0]))

sys.addaudithook(watch)
atexit.register(lambda: print(json.dumps(noted | {"modules": [name for name, x in sys.modules.items() if x]})))
from prtt.cli.main import main
main()
"""


def test_a_prediction_contacts_nobody_and_writes_only_its_output(detector, portrait, tmp_path):
    detector.predict(portrait)  # downloads, if nothing has yet
    home, photo = tmp_path / "home", tmp_path / "photo.jpg"
    home.mkdir()
    portrait.save(photo)
    places = {"HOME": str(home), "HF_HUB_CACHE": HF_HUB_CACHE, "PRTT_CACHE": str(cache_dir())}
    # With these two, the libraries would keep quiet on their own.
    usual = {name: value for name, value in os.environ.items() if name not in ("CI", "HF_HUB_OFFLINE")}
    command = [sys.executable, "-B", "-c", WATCHED, "predict", photo, "--device", "cpu", "--jsonl", tmp_path / "out"]
    run = subprocess.run(command, env=usual | places, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert json.loads((tmp_path / "out").read_text())["width"] == portrait.width

    noted = json.loads(run.stdout)
    assert noted["contacts"] == []
    assert "openvino" in noted["modules"]
    assert not {"openvino_telemetry", "onnxruntime", "transformers"} & set(noted["modules"])
    # So the installation can be read-only. OpenVINO's telemetry would keep a client id in the home folder.
    installed = (Path(prtt.__file__).parent, Path(sys.prefix))
    assert noted["writes"]
    assert not [path for path in noted["writes"] if any(map(Path(path).is_relative_to, installed))]
    assert not list(home.iterdir())

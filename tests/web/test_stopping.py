"""`prtt serve` as a process that is told to stop, or killed, in the middle of a clip."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import httpx2
import pytest

from tests.scenes import scene, write_clip

SERVE = """
import sys, types, prtt
from prtt.cli.main import main
from tests.web.serving import WebDetector

prtt.Detector = types.SimpleNamespace(from_pretrained=lambda *_, **__: WebDetector(seconds=0.2))
sys.argv = ["prtt", "serve", "--port", "0"]
main()
"""


@pytest.fixture(scope="module")
def upload(tmp_path_factory):
    """Padded to over a megabyte, so that it cannot stay in memory."""
    path = write_clip(tmp_path_factory.mktemp("clips") / "a.mp4", [scene(20 + n % 99) for n in range(500)])
    return path.read_bytes() + (2**21).to_bytes(4) + b"free" + bytes(2**21 - 8)


@pytest.mark.skipif(sys.platform != "linux", reason="it looks at the process's open files")
@pytest.mark.parametrize("names", ["SIGTERM", "SIGINT", "SIGINT SIGINT", "SIGKILL"])
def test_nothing_stays_on_disk_and_one_line_is_said(names, upload, tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", SERVE], env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(found[0] for line in server.stderr if (found := re.search(r"http://\S+", line)))
            with httpx2.stream(
                "POST", f"{url}/page/clip", files={"file": upload}, trust_env=False, timeout=60
            ) as answer:
                lines = answer.iter_lines()
                assert "frame" in json.loads(next(lines))
                opened = [entry.resolve() for entry in Path(f"/proc/{server.pid}/fd").iterdir()]
                assert any(tmp_path in path.parents for path in opened)
                for name in names.split():
                    server.send_signal(getattr(signal, name))
                    time.sleep(0.05)
                if names in ("SIGTERM", "SIGINT"):
                    assert json.loads(list(lines)[-1]) == {"error": "the server was stopped"}
                said = server.communicate(timeout=8)[1]
        finally:
            if server.poll() is None:
                server.kill()
    assert said == ("" if names == "SIGKILL" else "Stopping.\n")
    assert not list(tmp_path.iterdir())

"""The `prtt` command with the detector of `tests.scenes`, for a launcher to start."""

import sys
from types import SimpleNamespace

import prtt
from prtt.cli.main import main
from tests.scenes import SceneDetector

if __name__ == "__main__":
    detector = SceneDetector()
    detector.vocabularies = ()
    prtt.Detector = SimpleNamespace(from_pretrained=lambda *_, **__: detector)
    try:
        main()
    finally:
        sys.stderr.write(f"photos seen: {len(detector.seen)}\n")

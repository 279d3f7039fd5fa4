"""The script in docs/deployment.md, run on an exported model, against the detector."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import ImageOps

from prtt import Detector, PrttError
from prtt.inference.export import export_onnx
from prtt.model.folder import SHIPPED, Model
from prtt.model.network import Prtt
from prtt.model.paper import paper_config, start_from_detr

SCRIPT = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/deployment.md").read_text(), re.S)[0]
FINITE = "assert np.isfinite(scores).all()"
CLOSE = {"rel": 0.01, "abs": 1e-6}
WITHOUT_PRTT = "import sys; sys.modules.update(dict.fromkeys(['prtt', 'torch', 'onnx', 'openvino']))\n"


def shipped():
    return Model.load(SHIPPED)


def learned_queries():
    """DETR's weights, which find the portrait's person and tie, under a short decoder of random ones."""
    config = paper_config("vcoco", 50)
    stage = config.pair_stage.model_copy(update={"test_size": (330, 420), "layers": 2, "queries": 30})
    torch.manual_seed(0)
    network = Prtt(config.model_copy(update={"pair_stage": stage, "category_layers": 1}))
    start_from_detr(network)
    return Model(network)


@pytest.fixture
def photos(portrait, tmp_path, request):
    """Upright and wide, since the file is made from an example of one size."""
    portrait.save(tmp_path / "upright.png")
    ImageOps.pad(portrait, (611, 397)).save(tmp_path / "wide.png")
    try:
        real = sorted((request.getfixturevalue("data") / "vcoco/images").glob("*.jpg"))[-2:]
    except pytest.skip.Exception:
        real = []
    return [tmp_path / "upright.png", tmp_path / "wide.png", *real]


@pytest.mark.parametrize("build", [shipped, learned_queries])
def test_onnx_runtime_alone_gives_what_pytorch_gives(build, photos, tmp_path):
    model, path = build(), tmp_path / "model.onnx"
    export_onnx(model, path, threshold=0)
    assert "onnxruntime" not in sys.modules  # which would report to its maker
    run = subprocess.run(
        [sys.executable, "-c", WITHOUT_PRTT + SCRIPT + FINITE, path, *photos], capture_output=True, text=True
    )
    path.unlink()
    assert run.returncode == 0, run.stderr

    detector = Detector(model, device="cpu", int8=False)
    for photo, line in zip(photos, run.stdout.splitlines(), strict=True):
        expected, found = detector.predict(photo, threshold=0, top_k=10).interactions, json.loads(line)["interactions"]
        assert expected
        assert [x["score"] for x in found[: len(expected)]] == pytest.approx([x.score for x in expected], **CLOSE)
        for wanted in expected:
            assert any(
                (x["verb"], x["object"]) == (wanted.verb, wanted.object)
                and x["score"] == pytest.approx(wanted.score, **CLOSE)
                and np.allclose(x["person_box"], wanted.person_box, atol=0.5)
                and np.allclose(x["object_box"] or 0, wanted.object_box or 0, atol=0.5)
                for x in found
            ), wanted
    assert "constant fold" not in run.stderr  # ONNX Runtime warns of each constant that it cannot work out


def test_an_external_pose_model_is_refused(tmp_path):
    model = shipped()
    model.network.config = model.network.config.model_copy(update={"pose_model": "a/vitpose"})
    with pytest.raises(PrttError, match="external pose model"):
        export_onnx(model, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())

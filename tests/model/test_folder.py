import json
import shutil

import pytest
import torch

from prtt import PrttError
from prtt.model.folder import SHIPPED, Model


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SHIPPED, tmp_path / "model")


def edit(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_the_shipped_model_is_at_most_30_megabytes():
    assert 1e6 < sum(path.stat().st_size for path in SHIPPED.iterdir()) <= 30e6


def test_saving_and_loading_changes_nothing(tmp_path):
    first = Model.load(SHIPPED)
    first.save(tmp_path)
    second = Model.load(tmp_path)
    assert second.network.config == first.network.config
    torch.testing.assert_close(
        *((model.network.state_dict(), model.ranges, model.captions) for model in (second, first)), atol=0, rtol=0
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows_reads_the_same(folder, encoding):
    path = folder / "config.json"
    path.write_text(path.read_text(), encoding, newline="\r\n")
    assert Model.load(folder).network.config == Model.load(SHIPPED).network.config


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (shutil.rmtree, "is not a model folder"),
        (lambda folder: (folder / "model.safetensors").unlink(), "model.safetensors: No such file"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"half a file"), "is damaged"),
        (lambda folder: (folder / "config.json").write_text("{"), "is not valid JSON"),
        (lambda folder: (folder / "config.json").write_text("[]"), "not a PRTT model folder"),
        (lambda folder: edit(folder, format_version=3), "upgrade PRTT"),
        (lambda folder: edit(folder, widht=3), "widht: no such setting"),
        (lambda folder: edit(folder, verbs=["one"]), "does not fit"),
    ],
)
def test_a_damaged_folder_is_refused_in_one_line(folder, damage, cause):
    damage(folder)
    with pytest.raises(PrttError, match=cause) as caught:
        Model.load(folder)
    assert "\n" not in str(caught.value)

"""Downloads, from a stand-in for the hub on this machine."""

import hashlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import Mock

import huggingface_hub
import pytest
from huggingface_hub import constants
from typer.testing import CliRunner

from prtt import PrttError
from prtt.cli.main import app
from prtt.model.folder import SHIPPED, Model
from prtt.pretrained import hub
from prtt.pretrained.hub import COMMITS, fetch

DETR, SIGLIP = "facebook/detr-resnet-50", "google/siglip-base-patch16-224"
NEWER = "f" * 40
REFUSALS = {
    "nobody/nothing": (404, "RepoNotFound"),
    "some/gated": (403, "GatedRepo"),
    "some/pickled": (404, "EntryNotFound"),
    "some/blocked": (403, "Blocked"),
}


class Hub(BaseHTTPRequestHandler):
    """Each file holds its own address. Every main branch has moved on."""

    def do_HEAD(self):
        source, _, rest = self.path[1:].partition("/resolve/")
        status, code = REFUSALS.get(source, (200, ""))
        self.send_response(status)
        self.send_header("X-Error-Code", code)
        self.send_header("X-Repo-Commit", rest.split("/")[0].replace("main", NEWER))
        self.send_header("ETag", hashlib.sha1(self.path.encode()).hexdigest())
        self.send_header("Content-Length", str(len(self.path)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.path.encode())

    def log_message(self, *_):
        pass


def point_at(monkeypatch, port):
    address = f"http://127.0.0.1:{port}"
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}")


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr("huggingface_hub.utils._http.time", Mock())  # it waits between attempts
    huggingface_hub.close_session()  # a session reads the proxy settings once
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        point_at(monkeypatch, server.server_port)
        yield
        server.shutdown()
    huggingface_hub.close_session()


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


def test_the_shipped_models_networks_are_pinned():
    frozen = Model.load(SHIPPED).network.config.frozen
    assert {frozen.detr, frozen.siglip, frozen.bert} <= COMMITS.keys()


def test_a_pinned_model_comes_from_its_commit_and_any_other_from_main(stand_in):
    huggingface_hub.hf_hub_download(DETR, "model.safetensors")  # another program has cached the newer one
    assert COMMITS[DETR] in (fetch(DETR, "model.safetensors") / "model.safetensors").read_text()
    assert fetch("some/other", "model.safetensors").name == NEWER


def test_the_files_for_typed_verbs_come_with_siglips_weights(stand_in, monkeypatch):
    fetch(SIGLIP, "model.safetensors")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert (fetch(SIGLIP, "config.json", "tokenizer_config.json", "spiece.model") / "spiece.model").is_file()
    with pytest.raises(PrttError, match="offline mode is on"):
        fetch(DETR, "model.safetensors")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("nobody/nothing", "no public model of that name"),
        ("some/gated", "ask for access"),
        ("some/pickled", "has no model.safetensors"),
        ("some/blocked", "HTTP status 403"),
        ("../no/such/folder", "neither a folder nor a name"),
    ],
)
def test_a_refusal_names_its_cause(stand_in, source, cause):
    with pytest.raises(PrttError, match=cause):
        fetch(source, "model.safetensors")


def test_a_cache_that_cannot_be_written_is_named(stand_in, tmp_path):
    (tmp_path / "hub").write_text("a file is in the way")
    with pytest.raises(PrttError, match=r"hub cannot be written .* set HF_HOME"):
        fetch(DETR, "model.safetensors")


def test_no_connection_is_named(stand_in, closed_port, monkeypatch):
    point_at(monkeypatch, closed_port)
    with pytest.raises(PrttError, match="no connection to the model hub"):
        fetch(DETR, "model.safetensors")


def test_a_proxy_that_is_down_is_named_but_not_its_password(stand_in, closed_port, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"http://user:secret@127.0.0.1:{closed_port}")
    with pytest.raises(PrttError, match="through the proxy") as refusal:
        fetch(DETR, "model.safetensors")
    assert "secret" not in str(refusal.value)


def test_download_fetches_what_the_models_config_names(tmp_path, monkeypatch):
    monkeypatch.setattr(hub, "_download", asked := Mock(wraps=hub._download))
    assert CliRunner().invoke(app, ["download", "--detector", DETR]).exit_code == 0
    model = Model.load(SHIPPED)
    frozen, files = model.network.config.frozen, {call.args for call in asked.call_args_list}
    assert {(source, "model.safetensors") for source in (frozen.detr, frozen.siglip, frozen.bert)} <= files
    assert {(DETR, "config.json"), (frozen.siglip, "tokenizer_config.json"), (frozen.bert, "vocab.txt")} <= files

    model.network.config = model.network.config.model_copy(update={"pose_model": str(tmp_path)})
    model.save(tmp_path / "model")
    failed = CliRunner().invoke(app, ["download", "--model", str(tmp_path / "model")])
    assert f"{tmp_path} has no config.json" in str(failed.exception) and "Ready" not in failed.output

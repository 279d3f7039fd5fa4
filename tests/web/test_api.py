import json
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import prtt
from prtt.cli.main import main
from prtt.web import schema
from prtt.web.limits import Limits
from tests.scenes import scene, write_clip
from tests.web.serving import WebDetector, connected, png, served, wait_until


@pytest.fixture
def command(monkeypatch, tmp_path, capsys):
    monkeypatch.setitem(vars(prtt), "Detector", SimpleNamespace(from_pretrained=lambda *_, **__: WebDetector()))
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["prtt", *arguments])
        with pytest.raises(SystemExit):
            main()
        return capsys.readouterr()

    return command


def post(client, name="a.png", content=None, path="/predict", **data):
    return client.post(path, files={"file": (name, png() if content is None else content)}, data=data)


def test_a_photo_gets_the_line_that_the_command_writes(client, command):
    scene().save("café.png")
    written = command("predict", "café.png", "--jsonl", "-", "--threshold", "0.1", "--verbs", "wash, dry").out
    answer = post(client, "café.png", threshold="0.1", verbs="wash, dry")
    assert answer.text == written
    assert [each["verb"] for each in answer.json()["interactions"]] == ["wash", "stand"]
    assert schema.Prediction(**answer.json()).model_dump(mode="json", exclude_unset=True) == answer.json()


def test_a_clip_gets_the_frames_and_events_that_the_command_writes(client, command, clip):
    Path("walk.mp4").write_bytes(clip.read_bytes())
    written = command("predict", "walk.mp4", "--jsonl", "-", "--events", "events.json").out
    answer = post(client, "walk.mp4", clip.read_bytes(), "/predict/video").json()
    assert answer["frames"] == [json.loads(line) for line in written.splitlines()]
    assert answer["events"] == json.loads(Path("events.json").read_text())
    assert [(event["verb"], event["start"], event["end"]) for event in answer["events"]] == [("hold", 2, 4)]
    assert answer["warning"] is None
    assert schema.ClipPrediction(**answer).model_dump(mode="json", exclude_unset=True) == answer


def test_given_boxes_come_back_as_instances_with_their_ids(client):
    given = [{"box": [60, 5, 70, 15], "name": "mug", "score": 0.3}, {"box": [1, 2, 30, 40], "name": "person", "id": 7}]
    answer = post(client, detections=json.dumps(given)).json()
    assert answer["instances"] == [given[0], given[1] | {"score": 1}]
    (found,) = answer["interactions"]
    assert (found["object"], found["person_index"], found["object_index"], found["person_id"]) == ("mug", 1, 0, 7)
    assert post(client, detections=json.dumps(answer["instances"])).json() == answer
    columns = {"boxes": [x["box"] for x in given], "names": ["mug", "person"], "scores": [0.3, 1], "ids": [None, 7]}
    assert post(client, detections=json.dumps(columns)).json() == answer
    assert post(client, detections="[]").json()["instances"] == []


def test_a_name_keeps_its_quotes(client):
    assert post(client, 'the "best" 100%20.png').json()["image"] == 'the "best" 100%20.png'


def test_every_field_is_described(client):
    schemas = client.get("/openapi.json").json()["components"]["schemas"]
    fields = {f"{name}.{key}": field for name, each in schemas.items() for key, field in each["properties"].items()}
    assert "PhotoForm.detections" in fields
    assert [name for name, field in fields.items() if not field.get("description")] == []


def test_options_reach_the_detector(client, fake):
    post(client, verbs=["wash,dry", " wash ", "fold"], only_objects="cup", top_k="3", vocabulary="")
    expected = {"vocabulary": None, "verbs": ["wash", "dry", "fold"], "only_verbs": None, "only_objects": ["cup"]}
    assert fake.calls == [expected | {"threshold": None, "top_k": 3, "objects": None, "detections": None}]


@pytest.mark.parametrize(
    ("request_", "status", "cause"),
    [
        ({"content": b""}, 422, "the file is empty"),
        ({"content": b"not a photo"}, 422, "damaged, or not a JPEG"),
        ({"content": png()[:150]}, 422, "cannot read a.png: the file is truncated"),
        ({"name": "a.mp4"}, 415, "post it to /predict/video"),
        ({"name": "a.mp4", "content": b"not a clip", "path": "/predict/video"}, 422, "cannot read a.mp4"),
        ({"path": "/predict/video", "fps": "nan"}, 422, "fps: input should be a finite number"),
        ({"threshold": "2"}, 422, "threshold: input should be less than or equal to 1"),
        ({"vocabulary": "unknown"}, 422, "no vocabulary 'unknown'"),
        ({"verbs": "wash" * 300_000}, 400, "maximum size of 1024KB"),
        ({"detections": "[1, 2"}, 422, "detections is not JSON"),
        ({"detections": "[[1, 2, 30, 40]]"}, 422, "detections must be a list such as"),
        ({"detections": '[{"box": [1, 2, 30, 40], "name": 0}]'}, 422, "a name as text"),
        ({"detections": '[{"box": [1, 2, 30], "name": "person"}]'}, 422, "must have the shape"),
        ({"detections": '[{"box": [1, 2, 30, 40], "name": "cup", "conf": 1}]'}, 422, "no field 'conf'"),
        ({"detections": '[{"box": [500, 2, 530, 40], "name": "cup"}]'}, 422, "outside the photo of 192 x 96"),
        ({"path": "/predict/video", "detections": "[]"}, 422, "there is no option 'detections'"),
        ({"colour\u2028": "red"}, 422, "there is no option 'colour\\u2028'"),
        ({"path": "/predict?threshold=0.1"}, 422, "form fields"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(client, request_, status, cause):
    answer = post(client, **request_)
    assert answer.status_code == status
    assert cause in answer.json()["detail"]
    assert len(answer.json()["detail"].splitlines()) == 1


def test_no_path_or_url_is_read(client, fake, tmp_path):
    scene().save(path := tmp_path / "private.png")
    for named in (str(path), str(client.base_url.join("/static/icon.svg"))):
        for body in ({"data": {"file": named}}, {"json": {"file": named}}, {"data": {"url": named}}):
            answer = client.post("/predict", **body)
            assert answer.status_code == 422
            assert "paths and URLs are not read" in answer.json()["detail"]
    assert "empty" in post(client, str(path), b"").json()["detail"]
    assert not fake.calls


def test_a_bare_photo_is_told_how_to_be_uploaded(client):
    kind = {"Content-Type": "application/x-www-form-urlencoded"}
    assert "multipart form data" in client.post("/predict", content=png() + b"&a" * 300, headers=kind).json()["detail"]


def test_a_clip_over_the_limit_is_refused_unless_less_is_asked_for(fake, clip):
    with served(fake, Limits(clip_seconds=2)) as client:
        refused, part, most = (
            post(client, "walk.mp4", clip.read_bytes(), "/predict/video", **options)
            for options in ({}, {"until": "1"}, {"until": "2"})
        )
    assert refused.status_code == 413
    assert "walk.mp4 is 4 s long, over the limit of 2 s" in refused.json()["detail"]
    assert (part.json()["duration"], part.json()["warning"]) == (1, None)
    assert "only the first 2 s" in most.json()["warning"]


def test_a_truncated_clip_gives_what_could_be_read(client, clip):
    whole = clip.read_bytes()
    answer = post(client, "cut.mp4", whole[: len(whole) * 2 // 3], "/predict/video").json()
    assert 0 < len(answer["frames"]) < 20
    assert answer["warning"].startswith("cut.mp4 is truncated")


@pytest.mark.parametrize("path", ["/predict/video", "/page/clip"])
def test_work_stops_and_its_place_is_freed_when_the_client_leaves(path, tmp_path, caplog):
    long = write_clip(tmp_path / "long.mp4", [scene(holding=n % 4 < 2) for n in range(600)]).read_bytes()
    fake = WebDetector(seconds=0.1)
    with served(fake, Limits(queue=1)) as client:
        request = client.build_request("POST", path, files={"file": ("long.mp4", long)})
        with connected(client, request):
            wait_until(lambda: len(fake.calls) > 2)
        wait_until(lambda: post(client).status_code == 200)
    assert len(fake.calls) < 20
    assert not [record for record in caplog.records if record.levelname != "INFO"]


def test_a_failure_of_the_model_is_a_500_that_frees_its_place(fake, monkeypatch):
    with served(fake, Limits(queue=1)) as client:
        with monkeypatch.context() as patch:
            patch.setattr(fake, "predict", lambda *_, **__: 1 / 0)
            answer = client.post("/predict", files={"file": png()}, headers={"Connection": "close"})
        assert (answer.status_code, answer.json()) == (500, {"detail": "the server failed; its log has the cause"})
        assert post(client).status_code == 200


def test_the_schema_describes_the_upload_and_the_answer(client):
    document = client.get("/openapi.json").json()
    assert set(document["paths"]) == {"/predict", "/predict/video", "/info", "/health"}
    operation = document["paths"]["/predict"]["post"]
    form = operation["requestBody"]["content"]["multipart/form-data"]["schema"]["$ref"].split("/")[-1]
    assert document["components"]["schemas"][form]["required"] == ["file"]
    assert operation["responses"]["200"]["content"]["application/json"]["schema"]["$ref"].endswith("/Prediction")


def test_the_command_listens_on_loopback_with_the_limits_given(command, monkeypatch):
    seen = {}

    def run(self, sockets):
        seen.update(address=sockets[0].getsockname(), limits=self.config.app.state.service.limits)
        raise KeyboardInterrupt

    def load(*_, **options):
        seen.update(options)
        return WebDetector()

    monkeypatch.setattr("uvicorn.Server.run", run)
    prtt.Detector.from_pretrained = load
    limits = "--max-upload", "7", "--max-clip", "8", "--max-queue", "9"
    said = command("serve", "--port", "0", "--detector", "our/detector", *limits).err
    assert seen["detector"] == "our/detector"
    assert f"Serving on http://127.0.0.1:{seen['address'][1]}" in said
    assert seen["address"][0] == "127.0.0.1"
    assert seen["limits"] == Limits(upload_mb=7, clip_seconds=8, queue=9)


def test_a_port_in_use_is_named(client, command):
    port = client.base_url.port
    assert f"cannot listen on 127.0.0.1:{port}: address already in use" in command("serve", "--port", str(port)).err

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from prtt.web.limits import Limits
from tests.web.serving import WebDetector, connected, png, served, wait_until


@pytest.fixture(scope="module")
def guarded():
    with served(WebDetector(), Limits(upload_mb=1), hosts=["Lab.test"]) as client:
        yield client


@pytest.mark.parametrize(
    ("headers", "cause"),
    [
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, None),
        ({"Host": "[::1]:8000"}, None),
        ({"Host": "lab.test"}, None),
        ({"Origin": "https://lab.test"}, None),  # through a proxy that rewrites Host
        ({"Host": "other.test", "Origin": "http://other.test"}, "--allow-host"),
        ({"Host": "localhost.other.test"}, "--allow-host"),
        ({"Origin": "http://other.test"}, "other web pages"),
        ({"Host": "localhost:8000", "Origin": "http://localhost:3000"}, "other web pages"),
        ({"Origin": "null"}, "other web pages"),
    ],
)
def test_only_its_own_names_and_page_are_served(guarded, headers, cause):
    answer = guarded.post("/predict", files={"file": png()}, headers=headers)
    assert answer.status_code == (403 if cause else 200)
    assert cause is None or cause in answer.json()["detail"]


def test_an_oversized_upload_is_told_so_whether_or_not_it_states_its_length(guarded):
    request = guarded.build_request("POST", "/predict", files={"file": bytes(20 * 10**6)})
    request.headers["Connection"] = "close"
    with connected(guarded, request) as connection:
        stated = connection.getresponse()
        assert (stated.status, json.load(stated)) == (413, {"detail": "the upload is over the limit of 1 MB"})
    kind = {"Content-Type": request.headers["Content-Type"]}
    chunked = guarded.post("/predict", content=iter([request.read()]), headers=kind)
    assert (chunked.status_code, chunked.json()) == (413, {"detail": "the upload is over the limit of 1 MB"})


def test_a_full_queue_says_busy_stays_healthy_and_recovers(fake):
    with served(fake, Limits(queue=2)) as client, ThreadPoolExecutor() as pool:

        def post():
            return client.post("/predict", files={"file": png()})

        with fake.network:
            waiting = [pool.submit(post), pool.submit(post)]
            wait_until(lambda: len(fake.calls) == 2)  # both were decoded while the network was taken
            busy, health = post(), client.get("/health")
        assert (busy.status_code, busy.headers["Retry-After"]) == (503, "1")
        assert busy.json()["detail"].startswith("busy")
        assert health.json() == {"status": "ok"}
        assert [each.result().status_code for each in waiting] == [200, 200]
        assert post().status_code == 200


def test_a_stalled_upload_loses_its_place(fake):
    with served(fake, Limits(queue=1, stall_seconds=0.2)) as client:
        with connected(client, client.build_request("POST", "/predict", files={"file": png()}), 50) as connection:
            assert connection.getresponse().status == 408
        assert client.post("/predict", files={"file": png()}).status_code == 200

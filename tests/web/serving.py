"""A detector that reads flat-colour scenes, behind a real server on a free loopback port."""

import io
import threading
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import httpx2
import numpy as np

from prtt.web import server
from prtt.web.app import create_app
from tests.scenes import SceneDetector, scene


class WebDetector(SceneDetector):
    vocabularies = ("everyday", "vcoco")
    idle_person_score = 0.5

    def __init__(self, seconds=0.0):
        super().__init__()
        self.seconds, self.calls, self.network = seconds, [], threading.Lock()
        self.open = threading.Event()  # clear it to make calls wait
        self.open.set()

    def warm_up(self):
        pass

    def predict(self, source, **options):
        assert self.open.wait(30)
        result = super().predict(source, **options)
        self.calls.append(options)
        with self.network:
            time.sleep(self.seconds)
        for each in result.interactions if options.get("attention") else ():
            each.attention = np.array([[0.0, 1.0], [0.0, 0.0]])  # the top right quarter
        return result


@contextmanager
def served(detector, limits=None, **options):
    """Yield a client of a running server."""
    with server.listen("127.0.0.1", 0) as listener:
        url = server.url_of(listener)
        running = server.Server(create_app(detector, limits, **options))
        thread = threading.Thread(target=running.run, args=([listener],))
        thread.start()
        try:
            with httpx2.Client(base_url=url, trust_env=False, verify=False, timeout=30) as client:
                yield client
        finally:
            running.should_exit = True
            thread.join()


@contextmanager
def connected(client, request, sent=None):
    """Send a request, or `sent` bytes of its body, and yield the connection without waiting for an answer."""
    with closing(HTTPConnection(client.base_url.host, client.base_url.port, timeout=10)) as connection:
        connection.request(request.method, request.url.path, request.read()[:sent], dict(request.headers))
        yield connection


def png(image=None):
    file = io.BytesIO()
    (image or scene()).save(file, "PNG")
    return file.getvalue()


def wait_until(condition, seconds=10):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)

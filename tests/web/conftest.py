import pytest

from tests.scenes import scene, write_clip
from tests.web.serving import WebDetector, served


@pytest.fixture
def fake():
    return WebDetector()


@pytest.fixture
def client(fake):
    with served(fake) as client:
        yield client


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """Four seconds of someone walking, who holds a cup in the last two."""
    frames = [scene(20 + 2 * number, holding=number >= 20) for number in range(40)]
    return write_clip(tmp_path_factory.mktemp("clips") / "walk.mp4", frames)

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of real photos, labels and evaluator fixtures, which is not part of the repository."""
    folder = os.environ.get("PRTT_TEST_DATA")
    if not folder:
        pytest.skip("PRTT_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def detector():
    """The shipped model. The first use downloads its frozen networks."""
    from prtt import Detector

    return Detector.from_pretrained()

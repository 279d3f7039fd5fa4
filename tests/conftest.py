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


@pytest.fixture(scope="session")
def portrait():
    """A public-domain photo of one person who wears a tie."""
    from matplotlib import get_data_path
    from PIL import Image

    return Image.open(Path(get_data_path(), "sample_data", "grace_hopper.jpg")).convert("RGB")


@pytest.fixture
def heads():
    """DETR's own class and box heads."""
    from prtt.model.config import FrozenConfig
    from prtt.model.detr import DetectionHeads, pretrained_state, substate

    heads = DetectionHeads(80)
    heads.load_state_dict(substate(pretrained_state(FrozenConfig().detr), "heads."))
    return heads

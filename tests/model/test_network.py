import pytest
import torch

from prtt.core.body import KEYPOINT_MIRROR
from prtt.inference.features import extract_features
from prtt.model.detections import Detections
from prtt.model.pose import COLUMNS, ROWS, Heatmaps, peaks
from prtt.nn.resizing import to_pixels


def test_a_peak_is_read_where_it_is_and_not_between_two():
    logits = torch.full((1, 17, ROWS, COLUMNS), -20.0)
    logits[..., 8, 3], logits[..., 20, 18] = 1.0, 0.0
    x, y, confidence = peaks(Heatmaps(logits, logits, torch.full((1, 17), 20.0)))[0, 0].tolist()
    assert (x, y) == pytest.approx((3.5 / COLUMNS, 8.5 / ROWS))
    assert confidence == pytest.approx(torch.tensor(1.0).sigmoid().item(), abs=1e-3)


@torch.no_grad()
def test_mirroring_a_photo_swaps_left_and_right(detector, portrait):
    from prtt.model.folder import SHIPPED, Model

    network, extent = Model.load(SHIPPED).network, torch.tensor([portrait.size], dtype=torch.float32)
    person = Detections(
        torch.tensor([[[0.0, 20, *portrait.size]]]), torch.zeros(1, 1, dtype=torch.long), torch.ones(1, 1)
    )
    pixels = to_pixels(portrait, (448, 512))[None]
    scenes = (extract_features(network, detector.backbones, x, extent, person).scene for x in (pixels, pixels.flip(-1)))
    plain, mirrored = (network.keypoints(scene, person)[0, 0] for scene in scenes)
    eyes_and_shoulders, left_shoulder, right_shoulder = [1, 2, 5, 6], 5, 6
    assert plain[left_shoulder, 0] > plain[right_shoulder, 0] + 150  # she faces the camera
    back = mirrored[list(KEYPOINT_MIRROR)]
    back[:, 0] = portrait.width - back[:, 0]
    assert (back - plain)[eyes_and_shoulders, :2].norm(dim=1).max() < 45

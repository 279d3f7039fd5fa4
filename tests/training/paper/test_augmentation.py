import numpy as np
import pytest
from PIL import Image

from prtt.training.paper.augmentation import Augmentation, Transform
from tests.scenes import box_of, scene
from tests.training.paper.examples import example, with_keypoint

RIGHT_WRIST, LEFT_WRIST, RIGHT_HAND, LEFT_HAND = 10, 9, 6, 9
HOLDING = example(
    [with_keypoint((20, 10, 50, 80), RIGHT_WRIST, 48, 45), ("cup", (54, 40, 66, 52))],
    [(0, 1, "hold", ((RIGHT_HAND, 0),)), (0, None, "stand")],
    size=(192, 96),
)


def test_a_mirror_swaps_left_and_right():
    seen = Transform(True, (0, 0, 192, 96), (384, 192)).labels(HOLDING)
    assert seen.boxes.tolist() == [[284, 20, 344, 160], [252, 80, 276, 104]]
    assert seen.keypoints[0, LEFT_WRIST].tolist() == [288, 90, 1]
    assert seen.keypoints[0, RIGHT_WRIST, 2] == 0
    assert seen.states[0, [LEFT_HAND, RIGHT_HAND], 0].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("crop", "pairs", "wrist"),
    [((0, 0, 60, 96), [[0, 1], [0, -1]], 1), ((0, 0, 40, 96), [[0, -1]], 0), ((52, 0, 192, 96), [], 0)],
)
def test_a_crop_drops_the_pairs_that_lose_a_box(crop, pairs, wrist):
    seen = Transform(False, crop, (100, 100)).labels(HOLDING)
    assert seen.pairs.tolist() == pairs
    assert len(seen.verbs) == len(seen.states) == len(pairs)
    assert seen.keypoints[0, RIGHT_WRIST, 2] == wrist


def test_the_boxes_follow_the_pixels():
    rng, checked = np.random.default_rng(0), 0
    for _ in range(20):
        view = Augmentation(colour=0.1, short_sides=(96, 128), long_side=200).draw(HOLDING, rng)
        picture = Image.fromarray(view.pixels(scene()).permute(1, 2, 0).numpy())
        assert max(picture.size) <= 200
        for box, channel in zip(view.labels(HOLDING).boxes, (0, 2), strict=True):
            if (box[2:] - box[:2]).min() > 3:
                assert box_of(picture, channel) == pytest.approx(box.tolist(), abs=1.5)
                checked += 1
    assert checked > 20

import pytest
import torch
import torchvision

from prtt.core.body import PARTS
from prtt.model.part_states import part_points, part_regions
from prtt.nn.boxes import iou, suppress
from prtt.nn.roi import cells_in, roi_align


def random_boxes(count, seed, low=0.0, high=1.0):
    corners = low + (high - low) * torch.rand(count, 2, 2, generator=torch.Generator().manual_seed(seed))
    return corners.sort(1).values.flatten(1)


@pytest.mark.parametrize("seed", range(5))
def test_iou_agrees_with_torchvision(seed):
    a, b = (100 * random_boxes(20, seed + n) for n in (0, 100))
    torch.testing.assert_close(iou(a[:, None], b), torchvision.ops.box_iou(a, b))


@pytest.mark.parametrize("seed", range(5))
def test_roi_align_agrees_with_torchvision(seed):
    feature_map = torch.randn(1, 4, 12, 16, generator=torch.Generator().manual_seed(seed))
    shares = random_boxes(9, seed, 0.05, 0.95)
    cells = shares * torch.tensor([16, 12, 16, 12])
    expected = torchvision.ops.roi_align(feature_map, [cells], (3, 5), sampling_ratio=1, aligned=True)
    torch.testing.assert_close(roi_align(feature_map, shares[None], 3, 5)[0], expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("seed", range(20))
def test_suppression_agrees_with_the_greedy_loop(seed):
    boxes, scores = 100 * random_boxes(30, seed), torch.rand(30, generator=torch.Generator().manual_seed(seed))
    kept = suppress(scores[None, :, None], (iou(boxes[:, None], boxes) > 0.5)[None])[0, :, 0]
    assert kept.nonzero()[:, 0].tolist() == sorted(torchvision.ops.nms(boxes, scores, 0.5).tolist())


def test_of_equal_duplicates_exactly_one_stays():
    assert suppress(torch.ones(1, 3, 1), torch.ones(1, 3, 3, dtype=torch.bool)).flatten().tolist() == [1, 0, 0]


def test_the_cells_that_a_box_covers_add_up_to_its_area():
    boxes = random_boxes(50, 0)
    torch.testing.assert_close(cells_in(boxes, 7, 9).mean(-1), torchvision.ops.box_area(boxes))


def test_part_regions_follow_equation_9():
    keypoints = torch.cat([torch.arange(34.0).reshape(17, 2), torch.ones(17, 1)], 1)
    regions = part_regions(part_points(keypoints), torch.tensor([0.0, 0, 100, 400]), 0.1)
    named = dict(zip((part.name for part in PARTS), regions.tolist(), strict=True))
    assert named["right_hand"] == pytest.approx([10, 11, 30, 31])  # 0.1 x sqrt(40,000) around keypoint 10
    assert named["hip"] == pytest.approx([13, 14, 33, 34])  # between keypoints 11 and 12

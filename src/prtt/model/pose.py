"""A pose estimator after CPN: a feature pyramid finds the easy keypoints, and a second stage refines the hard ones.

CPN runs a ResNet on each person. This reads features that are there already: DETR's maps, or SigLIP's of the crops.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from prtt.core.body import KEYPOINT_COUNT
from prtt.model.crops import Crops, as_maps, in_window, mosaic
from prtt.model.encoder import Maps
from prtt.model.pairs import Scene
from prtt.nn.boxes import around, centres, sides
from prtt.nn.layers import EncoderLayer, map_to_tokens
from prtt.nn.roi import cells_in, roi_align, steps
from prtt.pretrained.siglip import HIDDEN

ROWS, COLUMNS = 32, 24
CHANNELS = (512, 1024, 512)
_MARGIN = 1.25
_WIDTH, _FINE_WIDTH = 112, 48


class Heatmaps(NamedTuple):
    pyramid: Tensor  # logits [N, 17, ROWS / 2, COLUMNS / 2]
    refined: Tensor  # logits [N, 17, ROWS, COLUMNS]
    visible: Tensor  # logits [N, 17]


def windows(person_boxes: Tensor) -> Tensor:
    """The boxes that the heatmaps span."""
    return around(centres(person_boxes), _MARGIN * sides(person_boxes))


def crop_people(maps: Maps, person_boxes: Tensor, extent: Tensor) -> list[Tensor]:
    """Three levels of features [B * P, C, h, w] for boxes [B, P, 4], where the maps span `extent` [B, 2]."""
    return _crop(_levels(maps), person_boxes, extent)


def _levels(maps: Maps) -> list[Tensor]:
    return [maps.fine, maps.middle, torch.cat([maps.projected, maps.memory], 1)]


def _crop(levels: list[Tensor], person_boxes: Tensor, extent: Tensor) -> list[Tensor]:
    shares = windows(person_boxes) / extent.repeat(1, 2)[:, None]
    return [roi_align(level, shares, ROWS >> n, COLUMNS >> n).flatten(0, 1) for n, level in enumerate(levels)]


def _block(before: int, after: int, dilation: int = 1) -> nn.Module:
    convolution = nn.Conv2d(before, after, 3, padding=dilation, dilation=dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU())


def _doubled(x: Tensor) -> Tensor:
    return F.interpolate(x, scale_factor=2, mode="bilinear")


class _Stages(nn.Module):
    """Both stages, on three narrow levels of features."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.Conv2d(_FINE_WIDTH, _WIDTH, 2, 2)
        self.positions = nn.Parameter(0.1 * torch.randn(_WIDTH, ROWS // 2, COLUMNS // 2))
        self.shape = nn.Linear(2, _WIDTH)
        self.pyramid = nn.ModuleList(_block(_WIDTH, _WIDTH, dilation) for dilation in (1, 2))
        self.pyramid_head = nn.Conv2d(_WIDTH, KEYPOINT_COUNT, 1)

        self.guesses = nn.Conv2d(KEYPOINT_COUNT, _WIDTH, 1)
        self.body = nn.ModuleList(EncoderLayer(_WIDTH, 4, 2 * _WIDTH) for _ in range(2))
        self.refine = _block(_WIDTH, _WIDTH)
        self.up = nn.Conv2d(_WIDTH, _FINE_WIDTH + KEYPOINT_COUNT, 1)
        self.refined_head = nn.Sequential(_block(_FINE_WIDTH, _FINE_WIDTH), nn.Conv2d(_FINE_WIDTH, KEYPOINT_COUNT, 1))
        self.visible_head = nn.Linear(2 * _WIDTH, KEYPOINT_COUNT)

    def keypoints(self, levels: list[Tensor], person_boxes: Tensor, extent: Tensor) -> Tensor:
        """COCO's keypoints [B, P, 17, 3] as x, y and confidence, for boxes [B, P, 4] in photos of `extent` [B, 2]."""
        shares = sides(person_boxes) / extent.prod(-1).sqrt()[:, None, None]
        found = peaks(self.heatmaps(levels, shares.flatten(0, 1))).reshape(*person_boxes.shape[:2], KEYPOINT_COUNT, 3)
        window = windows(person_boxes)[:, :, None]
        return torch.cat([window[..., :2] + found[..., :2] * sides(window), found[..., 2:]], -1)

    def heatmaps(self, levels: list[Tensor], shares: Tensor) -> Heatmaps:
        """`shares` [N, 2] is each box's width and height over the photo's side, which the crops no longer show."""
        fine, middle, coarse = levels
        x = middle + _doubled(coarse) + self.down(fine.relu()) + self.positions
        x = (x + self.shape(shares.log())[..., None, None]).relu()
        for block in self.pyramid:
            x = x + block(x)
        pyramid = self.pyramid_head(x)

        # Hard keypoints are told from the rest of the body, so this stage attends across the whole crop.
        x = x + self.guesses(pyramid.flatten(2).softmax(-1).reshape(pyramid.shape).add(1e-4).sqrt())
        tokens = map_to_tokens(F.avg_pool2d(x, 2))
        for layer in self.body:
            tokens = layer(tokens)
        x = x + _doubled(tokens.transpose(1, 2).reshape(-1, _WIDTH, ROWS // 4, COLUMNS // 4))
        x = x + self.refine(x)
        detail, rough = _doubled(self.up(x)).split([_FINE_WIDTH, KEYPOINT_COUNT], 1)
        refined = rough + self.refined_head((detail + fine).relu())
        return Heatmaps(pyramid, refined, self.visible_head(torch.cat([tokens.mean(1), x.amax((2, 3))], 1)))


class PoseEstimator(_Stages):
    """On DETR's maps of the whole photo."""

    def __init__(self) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(
            nn.Sequential(nn.Conv2d(before, after, 1, bias=False), nn.BatchNorm2d(after))
            for before, after in zip(CHANNELS, (_FINE_WIDTH, _WIDTH, _WIDTH), strict=True)
        )

    def can_read(self, scene: Scene) -> bool:
        return scene.maps is not None

    def forward(self, scene: Scene, person_boxes: Tensor) -> Tensor:
        """`narrow(crop_people(...))`, then both stages. Cropping is linear, so the maps are narrowed first, once."""
        assert scene.maps is not None
        layers = [list(lateral.children()) for lateral in self.laterals]
        levels = [convolution(level) for (convolution, _), level in zip(layers, _levels(scene.maps), strict=True)]
        crops = (x.contiguous(memory_format=torch.channels_last) for x in _crop(levels, person_boxes, scene.extent))
        return self.keypoints([norm(x) for (_, norm), x in zip(layers, crops, strict=True)], person_boxes, scene.extent)

    def narrow(self, crops: list[Tensor]) -> list[Tensor]:
        return [lateral(crop) for lateral, crop in zip(self.laterals, crops, strict=True)]


class CropPoseEstimator(_Stages):
    """On SigLIP's middle layers. A patch tells what lies in each of its quarters, which doubles the resolution."""

    def __init__(self) -> None:
        super().__init__()
        self.lateral = nn.Sequential(
            nn.BatchNorm2d(HIDDEN, affine=False),
            nn.Conv2d(HIDDEN, 4 * _FINE_WIDTH + _WIDTH, 1, bias=False),
            nn.BatchNorm2d(4 * _FINE_WIDTH + _WIDTH),
        )

    def can_read(self, scene: Scene) -> bool:
        return scene.crops is not None and scene.crops.hidden is not None

    def forward(self, scene: Scene, person_boxes: Tensor) -> Tensor:
        """For the first people of `scene.crops`."""
        assert scene.crops is not None
        return self.keypoints(self.narrow(scene.crops, person_boxes), person_boxes, scene.extent)

    def narrow(self, crops: Crops, person_boxes: Tensor) -> list[Tensor]:
        assert crops.hidden is not None
        fine, middle = self.lateral(as_maps(crops.hidden).flatten(0, 1)).split([4 * _FINE_WIDTH, _WIDTH], 1)
        people = torch.arange(person_boxes.shape[1], device=fine.device).expand(len(person_boxes), -1)
        wanted = windows(person_boxes)
        shares, levels = crops.in_mosaic(wanted, people, cut=False), []
        for n, level in enumerate((F.pixel_shuffle(fine, 2), middle)):
            maps, rows, columns = mosaic(level.unflatten(0, crops.windows.shape[:2])), ROWS >> n, COLUMNS >> n
            # A window may reach past its crop, and there the mosaic holds the next crop.
            seen = cells_in(in_window(crops.windows_of(people), wanted), rows, columns).unflatten(
                -1, (1, rows, columns)
            )
            levels.append(
                (roi_align(maps, shares, rows, columns) * seen)
                .flatten(0, 1)
                .contiguous(memory_format=torch.channels_last)
            )
        return [*levels, F.avg_pool2d(levels[1], 2)]


def peaks(heatmaps: Heatmaps) -> Tensor:
    """Keypoints [N, 17, 3]: x and y as shares of the window, and the chance that the keypoint is there."""
    mass = heatmaps.refined.float().flatten(2).softmax(-1).reshape(heatmaps.refined.shape)
    best = F.avg_pool2d(mass, 3, 1, 1).flatten(2).argmax(-1)
    x, y = steps(COLUMNS, mass), steps(ROWS, mass)
    # The mean near the best peak: the mean of the whole map would fall between a left and a right wrist.
    near_x = (x - x[best % COLUMNS][..., None]).abs() < 2.5 / COLUMNS
    near_y = (y - y[best // COLUMNS][..., None]).abs() < 2.5 / ROWS
    mass = mass * near_y[..., None] * near_x[..., None, :]
    total = mass.sum((2, 3))
    confidence = total * heatmaps.visible.float().sigmoid()
    return torch.stack([(mass.sum(2) * x).sum(-1) / total, (mass.sum(3) * y).sum(-1) / total, confidence], -1)

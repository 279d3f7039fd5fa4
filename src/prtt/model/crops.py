"""Each person's crop. SigLIP sees it once, for that person's pose, part regions, phrases and object boxes."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from prtt.model.detections import sure
from prtt.nn.boxes import areas, around, centres, shared_area, sides, take
from prtt.nn.roi import cells_in, roi_align
from prtt.pretrained.siglip import GRID

_MARGIN, _MAX_STRETCH = 1.4, 1.4
_MIN_SIDE = 0.22  # of the photo's long side: a smaller crop would only enlarge blur
_INSIDE, _COARSER = 0.9, 1.5  # a person shares a crop that holds this much of them and is at most this much too wide
_BACKGROUND = 0.3


class Crops(NamedTuple):
    """V crops of each photo, and SigLIP's view of their 14 x 14 patches. See `Siglip.forward` for the last three."""

    windows: Tensor  # [B, V, 4]: where each lies in the photo
    owners: Tensor  # [B, P]: each person's crop
    tokens: Tensor  # [B, V, 196, 768]
    salience: Tensor | None = None
    hidden: Tensor | None = None

    def windows_of(self, people: Tensor) -> Tensor:
        """[B, N, 4], for rows [B, N] of the people."""
        return take(self.windows, take(self.owners, people))

    def cover(self, boxes: Tensor, people: Tensor) -> Tensor:
        """How much [B, N, 196] of each patch of those people's crops lies in `boxes` [B, N, 4]."""
        return cells_in(in_window(boxes, self.windows_of(people)), GRID, GRID)

    def in_mosaic(self, boxes: Tensor, people: Tensor, cut: bool = True) -> Tensor:
        """Boxes [B, N, 4], cut to those people's crops, as shares of a `mosaic`."""
        shares = in_window(boxes, self.windows_of(people))
        x1, y1, x2, y2 = (shares.clamp(0, 1) if cut else shares).unbind(-1)
        top, count = take(self.owners, people) * (GRID + 1), self.windows.shape[1] * (GRID + 1)
        return torch.stack([x1, (top + GRID * y1) / count, x2, (top + GRID * y2) / count], -1)


def mosaic(maps: Tensor) -> Tensor:
    """Maps [B, V, C, h, w] as one [B, C, H, w], each below the last. A blank row of patches keeps them apart."""
    return F.pad(maps, (0, 0, 0, maps.shape[3] // GRID)).transpose(1, 2).flatten(2, 3)


def as_maps(tokens: Tensor) -> Tensor:
    """[..., 196, C] as [..., C, 14, 14]."""
    return tokens.transpose(-1, -2).unflatten(-1, (GRID, GRID))


def in_window(boxes: Tensor, windows: Tensor) -> Tensor:
    """Boxes as shares of their windows."""
    return (boxes - torch.cat([windows[..., :2]] * 2, -1)) / torch.cat([sides(windows)] * 2, -1)


def on_window(shares: Tensor, windows: Tensor) -> Tensor:
    """The inverse of `in_window`, for [N, 4] of each."""
    return shares * sides(windows).repeat(1, 2) + windows[:, :2].repeat(1, 2)


def on_photo(weights: Tensor, windows: Tensor, sizes: Tensor, cells: Sequence[int] = (40, 40)) -> Tensor:
    """Weights [B, N, 196] on the patches of `windows` [B, N, 4], as a grid over the photo that sums to 1."""
    photo = in_window(F.pad(sizes, (2, 0))[:, None], windows).flatten(0, 1)
    grid = roi_align(weights.reshape(-1, 1, GRID, GRID), photo[:, None], *cells)[:, 0, 0]
    return (grid / grid.sum((1, 2), keepdim=True).clamp_min(1e-12)).unflatten(0, weights.shape[:2])


def framed(boxes: Tensor, sizes: Tensor, margin: float = _MARGIN) -> Tensor:
    """The window for each of `boxes` [B, N, 4]: with a margin, nearly square, and inside photos of `sizes` [B, 2]."""
    sizes = sizes[:, None]
    size = torch.maximum(margin * sides(boxes), _MIN_SIDE * sizes.amax(-1, keepdim=True))
    size = torch.minimum(torch.maximum(size, size.amax(-1, keepdim=True) / _MAX_STRETCH), sizes)
    return around(torch.minimum(torch.maximum(centres(boxes), size / 2), sizes - size / 2), size)


def choose_windows(people: Tensor, scores: Tensor, sizes: Tensor, limit: int, trim: bool) -> tuple[Tensor, Tensor]:
    """`Crops.windows` and `Crops.owners` for the people [1, P, 4] of one photo.

    The largest person without a crop gets the next. Those in the background, and those left at the `limit`, share a
    last one. A faint detection gets none of its own. With `trim`, unused crops are left out.
    """
    own, size, found = framed(people, sizes), areas(people).sqrt(), sure(scores)
    small = size < 0.1 * sizes.amax(1, keepdim=True)
    background = small & (size < _BACKGROUND * (size * found).amax(1, keepdim=True))
    waiting, owners, windows = found, torch.zeros_like(scores, dtype=torch.long), []
    for number in range(limit):
        anchor = (size * waiting).argmax(1, keepdim=True)
        rest = torch.where(waiting[..., None], people, take(people, anchor))
        rest = torch.cat([rest[..., :2].amin(1, keepdim=True), rest[..., 2:].amax(1, keepdim=True)], -1)
        last = take(background, anchor) | (number == limit - 1)
        window = torch.where(last[..., None], framed(rest, sizes, 1.1), take(own, anchor))
        sharp = areas(window) <= _COARSER**2 * areas(own)
        served = waiting & (last | ((shared_area(people, window) >= _INSIDE * areas(people)) & (sharp | background)))
        windows.append(window * (waiting.any(1, keepdim=True) | (number == 0))[..., None])
        owners, waiting = torch.where(served, number, owners), waiting & ~served
        if trim and not waiting.any():
            break
    chosen = torch.cat(windows, 1)
    held = shared_area(people[:, :, None], chosen[:, None]) / areas(people)[..., None]
    closest = (held - 0.01 * (areas(chosen) / sizes.prod())[:, None] - (chosen[:, None, :, 2] == 0).float()).argmax(-1)
    return chosen, torch.where(found, owners, closest)


def cut_out(pixels: Tensor, windows: Tensor, sizes: Tensor, side: int) -> Tensor:
    """SigLIP's inputs [V, 3, side, side] from a photo's bytes [1, 3, H, W]. Four samples a pixel avoid aliasing."""
    # Each colour as a photo of its own, since PyTorch samples one photo on one thread.
    colours, shares = pixels.transpose(0, 1).float(), windows / sizes.repeat(1, 2)[:, None]
    return F.avg_pool2d(roi_align(colours, shares, 2 * side, 2 * side)[:, :, 0], 2).transpose(0, 1)

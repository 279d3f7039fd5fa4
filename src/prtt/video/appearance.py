"""Cheap tests on small copies of frames: what has changed, where a thing has gone, and whether the shot is another."""

import math
from functools import cached_property

import numpy as np
from PIL import Image

_SIDE = 640  # frames are shrunk to about this, at most
_GRID = (64, 36)  # cells of the whole frame
_VISIBLE = 28  # levels of 255: a cell that differs by more has changed; noise and compression stay below
_TEMPLATE_CELLS, _MAX_REACH_CELLS = 14, 48
_MISMATCH = (20, 45)  # levels: a template is found below the first, and never above the second
_LEVELS = 5  # of each channel, in a histogram


class Thumbnail:
    """A frame at low resolution. Boxes are x1, y1, x2, y2 in pixels of the full frame, and may overhang it."""

    def __init__(self, image: Image.Image) -> None:
        self.size = image.size
        self._shrink = max(1, round(max(image.size) / _SIDE))
        self._image = image.reduce(self._shrink)
        self.grid = self.patch(np.array([0, 0, *self.size]), _GRID)

    def patch(self, box: np.ndarray, cells: tuple[int, int]) -> np.ndarray:
        """The mean colours [rows, columns, 3] of `cells` (columns, rows) in a box. It is black outside the frame."""
        x1, y1, x2, y2 = (box / self._shrink).tolist()
        left, top = math.floor(x1), math.floor(y1)
        crop = self._image.crop((left, top, max(math.ceil(x2), left + 1), max(math.ceil(y2), top + 1)))
        exact = (x1 - left, y1 - top, x2 - left, y2 - top)
        return np.asarray(crop.resize(cells, Image.Resampling.BILINEAR, exact), np.float32)

    def template(self, box: np.ndarray) -> np.ndarray:
        """What `locate` looks for."""
        cells = np.clip(sides(box) / extent(box) * _TEMPLATE_CELLS, 3, 3 * _TEMPLATE_CELLS).round().astype(int)
        return self.patch(box, (cells[0], cells[1]))

    def locate(self, template: np.ndarray, guess: np.ndarray, reach: float) -> np.ndarray | None:
        """The box within `reach` pixels of `guess` that looks most like `template`, unless none looks like it."""
        rows, columns = template.shape[:2]
        cell = sides(guess) / (columns, rows)
        across, down = np.clip(reach / cell, 2, _MAX_REACH_CELLS).astype(int)
        margin = cell * (across, down)
        area = self.patch(guess + np.r_[-margin, margin], (columns + 2 * across, rows + 2 * down))
        weights = _centred(rows, columns)[..., None] / 3

        def correlated(values: np.ndarray, kernel: np.ndarray) -> np.ndarray:
            shape = area.shape[:2]
            spectra = np.fft.rfft2(values, axes=(0, 1)) * np.fft.rfft2(kernel, shape, axes=(0, 1)).conj()
            return np.fft.irfft2(spectra.sum(-1), shape)[: 2 * down + 1, : 2 * across + 1]

        # The weighted squared difference at every offset at once: (a - t)^2 = a^2 - 2 a t + t^2.
        squares = correlated((area**2).sum(-1, keepdims=True), weights) - 2 * correlated(area, weights * template)
        difference = np.sqrt(np.maximum(squares + (weights * template**2).sum(), 0))
        y, x = np.ogrid[-down : down + 1, -across : across + 1]
        # Of two places that look alike, the nearer is likelier.
        row, column = np.unravel_index(np.argmin(difference + 8 * np.hypot(x / across, y / down)), difference.shape)
        shift = _lowest(difference[row] ** 2, column) - across, _lowest(difference[:, column] ** 2, row) - down
        contrast = np.sqrt((weights * (template - 3 * (weights * template).sum((0, 1))) ** 2).sum())
        found = difference[row, column] <= np.clip(0.9 * contrast, *_MISMATCH)  # or a blank patch would fit as well
        return guess + np.tile(cell * shift, 2) if found else None

    def colours(self, box: np.ndarray) -> np.ndarray:
        """Histograms of the box's upper and lower half, for `colour_distance`. Its edges are mostly background."""
        patch, weights = self.patch(box, (12, 24)), _centred(24, 12)
        return np.concatenate([_histogram(patch[half], weights[half]) for half in (np.s_[:12], np.s_[12:])]) / 2

    def is_cut_from(self, previous: "Thumbnail", seconds: float) -> bool:
        """A cut changes the colours and the layout of much of the frame, and at once.

        A pan keeps the colours, a change of light keeps the layout, and someone who walks past leaves most of it alone.
        """
        if self.size != previous.size:
            return True
        by_panning = min(0.15 + 0.35 * seconds, 0.55)  # how far the colours may move in that time
        if (
            changed(self.grid, previous.grid).mean() < 0.4
            or colour_distance(self._palette, previous._palette) < by_panning
        ):
            return False
        now, before = (each.grid.mean(-1) - each.grid.mean() for each in (self, previous))
        return bool((now * before).sum() <= 0.6 * np.linalg.norm(now) * np.linalg.norm(before))

    @cached_property
    def _palette(self) -> np.ndarray:
        """A histogram for each quarter of the frame."""
        quarters = [quarter for half in np.split(self.grid, 2) for quarter in np.split(half, 2, axis=1)]
        return np.concatenate([_histogram(quarter, np.ones(quarter.shape[:2])) for quarter in quarters]) / 4


def changed(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Which cells of two patches differ visibly."""
    return np.abs(a - b).max(-1) > _VISIBLE


def colour_distance(a: np.ndarray, b: np.ndarray) -> float:
    """Hellinger's distance between histograms: 0 for the same, 1 for no colour in common."""
    return math.sqrt(max(1 - float(np.sqrt(a * b).sum()), 0))


def sides(box: np.ndarray) -> np.ndarray:
    return np.maximum(box[2:] - box[:2], 1)


def extent(box: np.ndarray) -> float:
    """The side of a square of the same area."""
    return math.sqrt(sides(box).prod())


def _lowest(values: np.ndarray, near: np.integer) -> float:
    """The place of a minimum to a fraction of a cell, by the parabola through its neighbours."""
    if not 0 < near < len(values) - 1:
        return float(near)
    left, middle, right = values[near - 1 : near + 2]
    return float(near + np.clip((left - right) / max(2 * (left - 2 * middle + right), 1e-6), -0.5, 0.5))


def _centred(rows: int, columns: int) -> np.ndarray:
    """Weights that sum to 1, and fall towards the edges."""
    weights = np.outer(np.hanning(rows + 2)[1:-1], np.hanning(columns + 2)[1:-1]).astype(np.float32)
    return weights / weights.sum()


def _histogram(patch: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each cell is shared between its neighbouring levels, so that a slight change of light is a slight change."""
    levels = patch.reshape(-1, 3, 1) * ((_LEVELS - 1) / 255)
    red, green, blue = np.maximum(1 - np.abs(levels - np.arange(_LEVELS)), 0).transpose(1, 0, 2)
    red_green = (red[:, :, None] * green[:, None]).reshape(len(red), -1)
    return (red_green.T @ (blue * weights.reshape(-1, 1))).ravel() / weights.sum()

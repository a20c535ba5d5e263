"""How alike two images are once one has been moved, zoomed, turned a little or mirrored to fit the other.

It works on grey thumbnails, in two steps. `rough_likeness` compares many images with each other at a few dozen
frequencies, in one matrix product. `likeness` refines the fit of a promising pair, and correlates its fine detail.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from shardline.dataset.checks.thumbnails import GREY_SIDE

# Sizes and positions are in image sides, from the image's centre.
_CENTRE_SIZE = 0.8
_VIEW_SIZES = (0.8, 0.68, 0.56)  # the centre of a crop is a smaller view of the original
_VIEW_OFFSETS = (-0.16, -0.08, 0.0, 0.08, 0.16)
_FREQUENCIES = 6  # along each axis
_REFINEMENTS = 3
_LONGEST_STEP = 0.05
_STRONG_DETAIL = 6.0  # in levels of 255. Stronger detail counts little more, so that one bright edge cannot decide
_TINY = 1e-6

# The size, and the offsets down and across, of each view.
_VIEWS = np.array([(size, y, x) for size in _VIEW_SIZES for y in _VIEW_OFFSETS for x in _VIEW_OFFSETS], np.float32)
_UNMOVED = _VIEWS.tolist().index([_VIEWS[0, 0], 0, 0])


class Views(NamedTuple):
    """Unit vectors that describe windows of some images."""

    windows: np.ndarray  # view, image, frequency
    centres: np.ndarray  # plain or mirrored, image, frequency


def views_of(greys: np.ndarray) -> Views:
    """`greys` is images × GREY_SIDE × GREY_SIDE, in float32."""
    count = len(greys)
    offsets = len(_VIEW_OFFSETS)
    spectra = []
    for size in _VIEW_SIZES:
        cosines = _cosines(size)
        spectrum = (cosines @ greys @ cosines.T).reshape(count, offsets, _FREQUENCIES, offsets, _FREQUENCIES)
        spectra.append(spectrum.transpose(1, 3, 0, 2, 4).reshape(offsets**2, count, -1))
    down, across = np.divmod(np.arange(_FREQUENCIES**2, dtype=np.float32), _FREQUENCIES)
    # A photo's power falls with frequency. This evens it out, and drops the brightness.
    windows = np.concatenate(spectra) * np.hypot(down, across)
    windows /= np.sqrt(np.einsum("vif,vif->vi", windows, windows))[..., None] + 0.01
    mirrored = windows[_UNMOVED] * (-1) ** across
    return Views(windows, np.stack([windows[_UNMOVED], mirrored]))


@cache
def _cosines(size: float) -> np.ndarray:
    """A row for each offset and frequency, which takes that frequency from a window. The edge cells are repeated."""
    samples = (np.arange(4 * GREY_SIDE) + 0.5) / (4 * GREY_SIDE)
    waves = np.cos(np.pi * np.outer(np.arange(_FREQUENCIES), samples)) / len(samples)
    rows = []
    for offset in _VIEW_OFFSETS:
        cells = (0.5 + offset + size * (samples - 0.5)) * GREY_SIDE
        rows.append(waves @ np.eye(GREY_SIDE)[cells.clip(0, GREY_SIDE - 1).astype(int)])
    return np.concatenate(rows).astype(np.float32)


def rough_likeness(views: Views) -> np.ndarray:
    """For each pair of images, how well the best view of the first correlates with the centre of the second."""
    _, count, frequencies = views.centres.shape
    centres = views.centres.reshape(-1, frequencies).T.copy()
    best = np.full((count, 2 * count), -1, np.float32)
    for window in views.windows:
        np.maximum(best, window @ centres, out=best)
    return best.reshape(count, 2, count).max(axis=1)


def likeness(greys: np.ndarray, views: Views, wholes: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """For each pair of positions in `greys`, the correlation of their detail where the part fits the whole best."""
    scores = np.einsum("vpf,mpf->pmv", views.windows[:, wholes], views.centres[:, parts])
    is_mirrored, view = np.divmod(scores.reshape(len(parts), -1).argmax(axis=1), len(_VIEWS))
    fixed = np.where(is_mirrored[:, None, None], greys[parts, :, ::-1], greys[parts])
    moving = greys[wholes]

    # An affine map from a point (y, x, 1) of the part to the point (y, x) of the whole.
    warps = np.zeros((len(parts), 2, 3), np.float32)
    warps[:, 0, 0] = _VIEWS[view, 0] / _CENTRE_SIZE
    warps[:, 1, 1] = _VIEWS[view, 0] / _CENTRE_SIZE
    warps[:, :, 2] = _VIEWS[view, 1:]
    warps = _refined(warps, _band(fixed), _band(moving))

    warped, inside = _warped(moving, warps, _grid(step=1))
    fixed_detail = _detail(fixed)
    aligned = _correlations(fixed_detail * inside, _detail(warped.reshape(fixed.shape)) * inside)
    # Before a still camera, the fit may follow what moves and lose the background.
    unmoved = _correlations(_detail(greys[parts]), _detail(moving))
    return np.asarray(np.maximum(aligned, unmoved))


def _correlations(firsts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("pc,pc->p", _unit(firsts), _unit(seconds)))


def _refined(warps: np.ndarray, fixed: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """Gauss-Newton steps, as in Lucas and Kanade's method, on every second cell."""
    count = len(warps)
    grid = _grid(step=2)
    slopes = np.stack(np.gradient(fixed, 1 / GREY_SIDE, axis=(1, 2)), axis=1)[:, :, ::2, ::2]
    target = fixed[:, ::2, ::2].reshape(count, -1)
    slopes = slopes.reshape(count, 2, 1, -1) / (np.linalg.norm(target, axis=1).reshape(count, 1, 1, 1) + _TINY)
    jacobians = (slopes * grid).reshape(count, 6, -1)
    inverses = np.linalg.inv(jacobians @ jacobians.transpose(0, 2, 1) + 0.1 * np.eye(6, dtype=np.float32))
    for _ in range(_REFINEMENTS):
        warped, inside = _warped(moving, warps, grid)
        errors = _unit(target * inside) - _unit(warped * inside)
        steps = (inverses @ (jacobians @ errors[..., None])).reshape(count, 2, 3)
        warps = warps + warps[:, :, :2] @ steps.clip(-_LONGEST_STEP, _LONGEST_STEP)
    return warps


@cache
def _grid(step: int) -> np.ndarray:
    """The points (y, x, 1) of every `step`th cell, as columns."""
    positions = (np.arange(0, GREY_SIDE, step) + 0.5) / GREY_SIDE - 0.5
    down, across = np.meshgrid(positions, positions, indexing="ij")
    return np.stack([down.ravel(), across.ravel(), np.ones(down.size)]).astype(np.float32)


def _warped(images: np.ndarray, warps: np.ndarray, grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each image's bilinear samples at its warped grid, and which of those lie inside the image."""
    points = (warps @ grid + 0.5) * GREY_SIDE - 0.5
    clipped = points.clip(0, GREY_SIDE - 1.001)
    inside = (np.abs(points - clipped) < 0.5).all(axis=1)
    corners = np.floor(clipped)
    down, across = (clipped - corners).transpose(1, 0, 2)
    cells = (corners[:, 0] * GREY_SIDE + corners[:, 1]).astype(np.intp)
    cells += np.arange(len(images))[:, None] * GREY_SIDE**2
    upper = images.take(cells) * (1 - across) + images.take(cells + 1) * across
    lower = images.take(cells + GREY_SIDE) * (1 - across) + images.take(cells + GREY_SIDE + 1) * across
    return upper * (1 - down) + lower * down, inside


@cache
def _gaussian(sigma: float) -> np.ndarray:
    cells = np.arange(GREY_SIDE)
    weights = np.exp(-0.5 * (np.subtract.outer(cells, cells) / sigma) ** 2)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def _blurred(images: np.ndarray, sigma: float) -> np.ndarray:
    return np.asarray(_gaussian(sigma) @ images @ _gaussian(sigma).T)


def _band(images: np.ndarray) -> np.ndarray:
    """Smooth enough to be aligned from a cell or two away, and without the light's slow changes."""
    return np.asarray(_blurred(images, 1.0) - _blurred(images, 4.0))


def _detail(images: np.ndarray) -> np.ndarray:
    fine = _blurred(images, 0.6) - _blurred(images, 1.3)
    return np.asarray(np.tanh(fine / _STRONG_DETAIL).reshape(len(images), -1))


def _unit(rows: np.ndarray) -> np.ndarray:
    return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + _TINY))

"""The arithmetic of int8: scales for weights and activations, and how much each would lose."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

# Without VNNI, x86 adds pairs of products in 16 bits and saturates. Weights of seven bits cannot reach that limit.
LARGEST_WEIGHT = 63
LARGEST_ACTIVATION = 255
LEAST_STORED = 4096  # weights. Smaller layers take little room, and the first depthwise ones are the most sensitive
SMOOTHING_STRENGTHS = (0.5, 0.7)
TINY = 1e-6


class Observed(NamedTuple):
    """The values of one tensor. Each array has a column for each channel."""

    lows: np.ndarray  # a row for each image
    highs: np.ndarray
    rows: np.ndarray  # a random sample of its cells or tokens

    def divided(self, divisors: np.ndarray) -> "Observed":
        return Observed(*(values / divisors for values in self))


class Grid(NamedTuple):
    """The 256 values that an activation can take: `scale` times the distance of a uint8 from `zero_point`."""

    scale: float
    zero_point: int

    def nearest(self, values: np.ndarray) -> np.ndarray:
        steps = np.round(values / self.scale).clip(-self.zero_point, LARGEST_ACTIVATION - self.zero_point)
        return steps * self.scale


class Smoothing(NamedTuple):
    divisors: np.ndarray  # for each channel. The activations are divided by it, and the weights multiplied
    error: float


def grid_for(observed: Observed) -> Grid:
    """It spans the usual range of an image. The extremes of all images together would make it needlessly coarse."""
    low = min(float(observed.lows.min(axis=1).mean()), 0.0)
    high = max(float(observed.highs.max(axis=1).mean()), TINY)
    scale = (high - low) / LARGEST_ACTIVATION
    return Grid(scale, round(-low / scale))


def quantize_weights(
    weights: np.ndarray, output_axis: int, least_scales: ArrayLike = 0, largest: int = LARGEST_WEIGHT
) -> tuple[np.ndarray, np.ndarray]:
    """The int8 values, and a scale for each output channel."""
    other_axes = tuple(axis for axis in range(weights.ndim) if axis != output_axis)
    peaks = np.maximum(np.abs(weights).max(axis=other_axes), TINY)
    scales = np.maximum(peaks / largest, least_scales).astype(np.float32)
    return np.round(weights / np.expand_dims(scales, other_axes)).astype(np.int8), scales


def stored_weights(weights: np.ndarray, output_axis: int) -> tuple[np.ndarray, np.ndarray]:
    """For a layer that still computes in float32. Nothing saturates there, so they take all eight bits."""
    return quantize_weights(weights, output_axis, largest=np.iinfo(np.int8).max)


def rounding_error(observed: Observed) -> float:
    """What a feature map loses on its grid, as a share of how much it varies."""
    return _relative_error(grid_for(observed).nearest(observed.rows), observed.rows)


def best_smoothing(observed: Observed, weights: np.ndarray) -> Smoothing:
    """SmoothQuant (Xiao et al., 2023) for the product of these activations with `weights`.

    A few channels of a transformer are far larger than the rest, and would leave those only a few steps of the grid.
    """
    activation_peaks = np.maximum(np.maximum(observed.highs, -observed.lows).max(axis=0), TINY)
    weight_peaks = np.maximum(np.abs(weights).max(axis=1), TINY)
    exact = observed.rows @ weights
    candidates = []
    for strength in SMOOTHING_STRENGTHS:
        divisors = activation_peaks**strength / weight_peaks ** (1 - strength)
        smoothed = observed.divided(divisors)
        values, scales = quantize_weights(weights * divisors[:, None], output_axis=1)
        product = grid_for(smoothed).nearest(smoothed.rows) @ (values * scales)
        candidates.append(Smoothing(divisors, _relative_error(product, exact)))
    return min(candidates, key=lambda smoothing: smoothing.error)


def _relative_error(rows: np.ndarray, exact: np.ndarray) -> float:
    """Of the median row, so that a few huge rows do not hide what the others lose."""
    error = np.median(np.linalg.norm(rows - exact, axis=1))
    spread = np.median(np.linalg.norm(exact - exact.mean(axis=0), axis=1))
    return float(error / max(spread, TINY))

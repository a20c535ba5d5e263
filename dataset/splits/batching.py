"""Put images that may show one scene into the same batch, so that the work grows in step with their number."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from shardline.dataset.checks.thumbnails import GREY_SIDE, colours_of, greys_of

BATCH_SIZE = 400
_CHUNK = 1024
_SAMPLE_SIZE = 2000


def batches_in_order(images: list[int]) -> Iterator[list[int]]:
    """Each batch begins with the last image of the one before, so that a run goes on across them."""
    count = math.ceil(len(images) / BATCH_SIZE)
    for number in range(count):
        start = len(images) * number // count
        end = len(images) * (number + 1) // count
        yield images[start : end + 1]


def batches_by_look(images: np.ndarray, looks: np.ndarray) -> Iterator[list[int]]:
    """Halve the images along the direction in which their `looks` differ most, until each part is a batch."""
    if len(images) <= BATCH_SIZE:
        yield images.tolist()
        return
    sample = looks[:: 1 + len(looks) // _SAMPLE_SIZE]
    _, directions = np.linalg.eigh(np.cov(sample, rowvar=False))
    order = np.argsort(looks @ directions[:, -1], kind="stable")
    for half in np.array_split(order, 2):
        yield from batches_by_look(images[half], looks[half])


def colour_looks(images: list[int], thumbnails: Sequence[bytes]) -> np.ndarray:
    """The range of each image's hues, wherever in it they are and however bright it is."""
    looks = []
    for start in range(0, len(images), _CHUNK):
        pixels = colours_of(thumbnails, images[start : start + _CHUNK]).astype(np.float32)
        hues = (pixels - pixels.mean(axis=2, keepdims=True)) / (pixels.mean(axis=(1, 2), keepdims=True) + 1)
        quarters = np.sort(hues, axis=1).reshape(len(pixels), 4, -1, 3).mean(axis=2)
        looks.append(quarters.reshape(len(pixels), -1))
    return np.concatenate(looks)


def layout_looks(images: list[int], thumbnails: Sequence[bytes]) -> np.ndarray:
    """Where each image is light and dark, so coarsely that a small move or a mirror changes little."""
    looks = []
    for start in range(0, len(images), _CHUNK):
        pixels = greys_of(thumbnails, images[start : start + _CHUNK])
        cells = pixels.reshape(-1, 4, GREY_SIDE // 4, 4, GREY_SIDE // 4).mean(axis=(2, 4))
        folded = (cells[:, :, :2] + cells[:, :, :1:-1]).reshape(len(pixels), -1)
        looks.append((folded - folded.mean(axis=1, keepdims=True)) / (pixels.std(axis=(1, 2))[:, None] + 1))
    return np.concatenate(looks)

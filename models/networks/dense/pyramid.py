"""The dense detector's feature pyramid."""

from typing import NamedTuple

import numpy as np

from shardline.models.networks.network import NORM_MOMENTUM, Tensors, upsample
from shardline.models.runtime import keras, tf
from shardline.models.spec import FINEST_LEVEL, Pyramid

PIXELS = "pixels"  # among the features: the image at half its size, from which the top learns where edges are
DETAIL_FILTERS = 16  # at stride 4
MOST_DROPOUT = 0.2
CHANNELS_FOR_MOST_DROPOUT = 1024


class Level(NamedTuple):
    stride: int
    rows: int
    columns: int


def cell_centres(levels: list[Level]) -> np.ndarray:
    """y and x in pixels, level by level and row by row."""
    grids = [np.indices((level.rows, level.columns)).reshape(2, -1).T for level in levels]
    centres = [(grid + 0.5) * level.stride for grid, level in zip(grids, levels, strict=True)]
    return np.concatenate(centres).astype(np.float32)


def build_pyramid(backbone_maps: dict[int, tf.Tensor], pixels: tf.Tensor, numbers: range, shape: Pyramid) -> Tensors:
    """Finest level first. Levels that the backbone lacks are made from its others, and from the pixels."""
    filters = shape.filters
    sideways = {number: _normalise(_convolve(values, filters, 1)) for number, values in backbone_maps.items()}
    for number in range(max(sideways) + 1, numbers[-1] + 1):
        sideways[number] = _normalise(_convolve(sideways[number - 1], filters, 3, stride=2))
    detail = activate(_convolve(pixels, DETAIL_FILTERS, 3, stride=2))
    for _ in range(FINEST_LEVEL, numbers[0]):
        detail = activate(_convolve(detail, 2 * DETAIL_FILTERS, 3, stride=2))
    detail = _normalise(_convolve(detail, filters, 3, stride=2))

    maps: Tensors = {}
    for number in reversed(numbers):
        parts = [sideways[number]] if number in sideways else []
        if maps:
            parts.append(upsample(maps[str(number + 1)]))
        if number == numbers[0]:
            parts.append(detail)
        x = keras.layers.ReLU()(keras.layers.Add()(parts) if len(parts) > 1 else parts[0])
        if number > FINEST_LEVEL:  # on the finest level, each layer would add half to the cost of a step
            for _ in range(shape.repeats):
                x = keras.layers.Add()([x, activate(_convolve(x, filters, 3))])
        maps[str(number)] = x
    return dict(reversed(maps.items()))


def on_level(values: tf.Tensor, own_number: int, number: int) -> tf.Tensor:
    """A map of one level with the cells of another."""
    for _ in range(number, own_number):
        values = upsample(values)
    for _ in range(own_number, number):
        values = keras.layers.AveragePooling2D()(values)
    return values


class ChannelDropout(keras.layers.Dropout):
    """It makes up for seeing the same few cached views again and again. A wide map has more channels to spare."""

    def __init__(self, channels: int) -> None:
        super().__init__(MOST_DROPOUT * min(channels / CHANNELS_FOR_MOST_DROPOUT, 1), rng_type="stateful")

    def call(self, maps: tf.Tensor, training: bool = False) -> tf.Tensor:
        """One product, where Keras' own layer would go over the whole map twice."""
        if not training:
            return maps
        return maps * super().call(tf.ones_like(maps[:, :1, :1]), training=True)


def activate(x: tf.Tensor) -> tf.Tensor:
    return keras.layers.ReLU()(_normalise(x))


def _normalise(x: tf.Tensor) -> tf.Tensor:
    return keras.layers.BatchNormalization(momentum=NORM_MOMENTUM)(x)


def _convolve(x: tf.Tensor, filters: int, kernel: int, stride: int = 1) -> tf.Tensor:
    return keras.layers.Conv2D(filters, kernel, stride, padding="same", use_bias=False)(x)

"""The dense detector's feature pyramid."""

from typing import NamedTuple

import numpy as np

from shardline.models.networks.network import NORM_MOMENTUM, Tensors, upsample
from shardline.models.runtime import keras, tf
from shardline.models.spec import FINEST_LEVEL, Pyramid

PIXELS = "pixels"  # among the features: the image at half its size, from which the top learns where edges are
DETAIL_FILTERS = 16  # at stride 4
CONTEXT_POOLS = 3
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
    sideways = {number: _normalise(convolve(values, filters, 1)) for number, values in backbone_maps.items()}
    for number in range(max(sideways) + 1, numbers[-1] + 1):
        sideways[number] = _normalise(convolve(sideways[number - 1], filters, 3, stride=2))
    if shape.pools_context:
        sideways[numbers[-1]] = _with_context(sideways[numbers[-1]])
    detail = _detail(pixels, numbers[0], shape)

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
                x = _residual(x)
        maps[str(number)] = x
    if shape.bottom_up:
        for number in numbers[1:]:
            finer = activate(convolve(maps[str(number - 1)], filters, 3, stride=2))
            maps[str(number)] = _residual(keras.layers.Add()([maps[str(number)], finer]))
    return dict(reversed(maps.items()))


def _detail(pixels: tf.Tensor, number: int, shape: Pyramid) -> tf.Tensor:
    """What the pixels add to the level of this number."""
    x = activate(convolve(pixels, DETAIL_FILTERS, 3, stride=2))
    for _ in range(shape.detail_layers):
        x = activate(convolve(x, DETAIL_FILTERS, 3))
    for _ in range(FINEST_LEVEL, number):
        x = activate(convolve(x, 2 * DETAIL_FILTERS, 3, stride=2))
    x = convolve(x, shape.filters, 3, stride=2)
    for _ in range(shape.detail_layers):
        x = convolve(activate(x), shape.filters, 3)
    return _normalise(x)


def _with_context(x: tf.Tensor) -> tf.Tensor:
    """Spatial pyramid pooling (He et al., 2014)."""
    pooled = [keras.layers.ReLU()(x)]
    for _ in range(CONTEXT_POOLS):
        pooled.append(keras.layers.MaxPooling2D(5, strides=1, padding="same")(pooled[-1]))
    return _normalise(convolve(keras.layers.Concatenate()(pooled), x.shape[-1], 1))


def _residual(x: tf.Tensor) -> tf.Tensor:
    return keras.layers.Add()([x, activate(convolve(x, x.shape[-1], 3))])


def on_level(values: tf.Tensor, own_number: int, number: int) -> tf.Tensor:
    """A map of one level with the cells of another."""
    for _ in range(number, own_number):
        values = upsample(values)
    for _ in range(own_number, number):
        values = keras.layers.AveragePooling2D()(values)
    return values


class ChannelDropout(keras.layers.Dropout):
    """It makes up for seeing the same few cached views again and again. A wide map has more channels to spare."""

    def __init__(self, channels: int, most: float) -> None:
        super().__init__(most * min(channels / CHANNELS_FOR_MOST_DROPOUT, 1), rng_type="stateful")

    def call(self, maps: tf.Tensor, training: bool = False) -> tf.Tensor:
        """One product, where Keras' own layer would go over the whole map twice."""
        if not training:
            return maps
        return maps * super().call(tf.ones_like(maps[:, :1, :1]), training=True)


def activate(x: tf.Tensor) -> tf.Tensor:
    return keras.layers.ReLU()(_normalise(x))


def _normalise(x: tf.Tensor) -> tf.Tensor:
    return keras.layers.BatchNormalization(momentum=NORM_MOMENTUM)(x)


def convolve(x: tf.Tensor, filters: int, kernel: int, stride: int = 1) -> tf.Tensor:
    return keras.layers.Conv2D(filters, kernel, stride, padding="same", use_bias=False)(x)

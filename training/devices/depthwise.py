"""A depthwise convolution and its two gradients, as sums of shifted maps.

XLA has no GPU kernel of its own for them. It hands each to cuDNN as a convolution with one group for each channel, and
then times every one of cuDNN's engines at least three times on the whole batch, even those that are hundreds of times
too slow. It does so for each shape, which for Xception takes over a minute. Sums it fuses, with nothing to tune.
"""

import itertools
import math
from functools import cache
from typing import Any

from shardline.models.runtime import tf

Pair = tuple[int, int]


def as_sums(op: tf.Operation) -> Any:
    """A concrete function with the op's inputs and output. None unless it is of the usual kind, with fixed shapes."""
    images = op.outputs[0] if op.type.endswith("BackpropInput") else op.inputs[0]
    kernel = op.outputs[0] if op.type.endswith("BackpropFilter") else op.inputs[1]
    is_usual = op.get_attr("data_format") == b"NHWC" and op.get_attr("padding") != b"EXPLICIT"
    is_fixed = images.shape.is_fully_defined() and kernel.shape.is_fully_defined()
    if not (is_usual and is_fixed and kernel.shape[3] == 1 and max(op.get_attr("dilations")) == 1):
        return None
    inputs = tuple(tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in op.inputs)
    strides = tuple(op.get_attr("strides")[1:3])
    return _traced(
        op.type, inputs, tuple(images.shape), tuple(kernel.shape), strides, op.get_attr("padding") == b"SAME"
    )


@cache
def _traced(
    kind: str,
    inputs: tuple[tf.TensorSpec, ...],
    shape: tuple[int, ...],
    kernel_shape: tuple[int, ...],
    strides: Pair,
    keeps_size: bool,
) -> Any:
    batch, height, width, channels = shape
    size = kernel_shape[0], kernel_shape[1]
    pads = [_same_padding(*axis) if keeps_size else (0, 0) for axis in zip(shape[1:3], size, strides, strict=True)]

    def padded(images: tf.Tensor) -> tf.Tensor:
        return tf.pad(images, [(0, 0), *pads, (0, 0)])

    def forward(images: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        return _weighted_sum(_shifted(padded(images), size, strides), kernel)

    def of_kernel(images: tf.Tensor, _: tf.Tensor, gradient: tf.Tensor) -> tf.Tensor:
        gradient = tf.cast(gradient, tf.float32)
        sums = [tf.reduce_sum(maps * gradient, [0, 1, 2]) for maps in _shifted(padded(images), size, strides)]
        return tf.cast(tf.reshape(tf.stack(sums), kernel_shape), images.dtype)

    def of_images(_: tf.Tensor, kernel: tf.Tensor, gradient: tf.Tensor) -> tf.Tensor:
        """The mirrored kernel, over the gradient with zeros between its cells where the convolution took strides."""
        starts = [side - 1 - before for side, (before, _) in zip(size, pads, strict=True)]
        ends = [
            start + cells * stride for start, cells, stride in zip(starts, gradient.shape[1:3], strides, strict=True)
        ]
        spread = tf.raw_ops.StridedSliceGrad(
            shape=[batch, height + size[0] - 1, width + size[1] - 1, channels],
            begin=[0, *starts, 0],
            end=[batch, *ends, channels],
            strides=[1, *strides, 1],
            dy=gradient,
        )
        return _weighted_sum(_shifted(spread, size, (1, 1))[::-1], kernel)

    functions = {"": forward, "BackpropFilter": of_kernel, "BackpropInput": of_images}
    function = functions[kind.removeprefix("DepthwiseConv2dNative")]
    return tf.function(function, autograph=False).get_concrete_function(*inputs)


def _same_padding(cells: int, kernel_side: int, stride: int) -> Pair:
    missing = max((math.ceil(cells / stride) - 1) * stride + kernel_side - cells, 0)
    return missing // 2, missing - missing // 2


def _shifted(maps: tf.Tensor, size: Pair, strides: Pair) -> list[tf.Tensor]:
    """What each of the kernel's weights is multiplied with, row by row, in float32."""
    batch, height, width, channels = maps.shape
    maps = tf.cast(maps, tf.float32)
    steps = tf.constant([1, *strides, 1])
    return [
        tf.strided_slice(
            maps, [0, y, x, 0], [batch, height - size[0] + y + 1, width - size[1] + x + 1, channels], steps
        )
        for y, x in itertools.product(*map(range, size))
    ]


def _weighted_sum(shifted: list[tf.Tensor], kernel: tf.Tensor) -> tf.Tensor:
    weights = tf.unstack(tf.reshape(tf.cast(kernel, tf.float32), [len(shifted), -1]))
    return tf.cast(tf.add_n([maps * weight for maps, weight in zip(shifted, weights, strict=True)]), kernel.dtype)

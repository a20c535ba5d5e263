"""A mask for each box, from a small network on what lies inside it, as in Mask R-CNN (He et al., 2017).

It knows nothing of classes, so every object teaches it.
"""

from shardline.models.networks.dense.crops import cut_boxes
from shardline.models.networks.dense.pyramid import PIXELS, activate, convolve
from shardline.models.networks.network import Tensors, upsample
from shardline.models.runtime import keras, tf
from shardline.tasks.segmentation.task import MASK_SIDE

MASK_MAP = "mask_map"  # among a detector's outputs, beside its PIXELS
FILTERS = 32


def mask_map(finest_level: tf.Tensor) -> tf.Tensor:
    return activate(convolve(finest_level, FILTERS, 3))


def build_mask_head(dtype: tf.DType) -> keras.Model:
    """A U-Net (Ronneberger et al., 2015). Its middle sees the whole box, and its end the pixels, for the edges."""
    features = keras.Input([MASK_SIDE // 2, MASK_SIDE // 2, FILTERS], dtype=dtype)
    pixels = keras.Input([MASK_SIDE, MASK_SIDE, 3], dtype=dtype)
    detail = activate(convolve(pixels, FILTERS // 2, 3))
    near = keras.layers.Concatenate()([features, activate(convolve(detail, FILTERS // 2, 3, stride=2))])
    near = activate(convolve(near, FILTERS, 3))
    whole = activate(convolve(near, 2 * FILTERS, 3, stride=2))
    for filters in (2 * FILTERS, FILTERS):
        whole = activate(convolve(whole, filters, 3))
    x = activate(convolve(keras.layers.Add()([near, upsample(whole)]), FILTERS // 2, 3))
    x = activate(convolve(keras.layers.Add()([detail, upsample(x)]), FILTERS // 2, 3))
    return keras.Model([features, pixels], keras.layers.Conv2D(1, 1, dtype="float32")(x))


def mask_logits(head: keras.Model, outputs: Tensors, boxes: tf.Tensor, training: bool = False) -> tf.Tensor:
    """[batch × box, MASK_SIDE, MASK_SIDE], for [batch, box, 4] boxes in 0–1 of the canvas."""
    crops = [cut_boxes(outputs[MASK_MAP], boxes, MASK_SIDE // 2), cut_boxes(outputs[PIXELS], boxes, MASK_SIDE)]
    return tf.reshape(head(crops, training=training), [-1, MASK_SIDE, MASK_SIDE])

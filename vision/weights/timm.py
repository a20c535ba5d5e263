"""timm's ResNet weights, moved into Model Garden's ResNet."""

from collections.abc import Iterator

import numpy as np
from official.vision.modeling.layers import nn_blocks
from safetensors import SafetensorError
from safetensors.numpy import load_file

from shardline.core.errors import bad_input
from shardline.vision.runtime import keras, tf

NORM_PARTS = ("weight", "bias", "running_mean", "running_var")


def _named_pairs(model: keras.Model) -> Iterator[tuple[str, keras.layers.Layer, str, keras.layers.Layer]]:
    """Every convolution and its normalisation, each after timm's name for it."""
    stem, stem_norm, *blocks = (layer for layer in model.layers if layer.weights)
    yield "conv1", stem, "bn1", stem_norm
    group = index = 0
    for block in blocks:
        group, index = (group + 1, 0) if block._use_projection else (group, index + 1)
        name = f"layer{group}.{index}"
        for n in range(1, 4 if isinstance(block, nn_blocks.BottleneckBlock) else 3):
            yield f"{name}.conv{n}", getattr(block, f"_conv{n}"), f"{name}.bn{n}", getattr(block, f"_norm{n}")
        if block._use_projection:
            yield f"{name}.downsample.0", block._shortcut, f"{name}.downsample.1", block._norm0


def timm_values(model: keras.Model, path: str) -> Iterator[tuple[tf.Variable, np.ndarray]]:
    try:
        tensors = load_file(path)
    except (SafetensorError, TypeError) as error:
        raise bad_input(path, f"not a readable safetensors file ({error})", "Download it again.") from error
    for conv_name, conv, norm_name, norm in _named_pairs(model):
        if (kernel := tensors.get(f"{conv_name}.weight")) is not None and kernel.ndim == 4:
            yield conv.kernel, kernel.transpose(2, 3, 1, 0)
            for variable, part in zip(norm.weights, NORM_PARTS, strict=True):
                if f"{norm_name}.{part}" in tensors:
                    yield variable, tensors[f"{norm_name}.{part}"]
        elif conv_name == "layer1.0.downsample.0" and conv.kernel.shape[2] == conv.kernel.shape[3]:
            # Model Garden's ResNet-18 has a projection where timm's has none, so it is made the identity.
            yield conv.kernel, np.eye(conv.filters)[None, None]
            for variable, value in zip(norm.weights, (1, 0, 0, 1 - norm.epsilon), strict=True):
                yield variable, np.full(conv.filters, value)

"""What every export starts from."""

from collections.abc import Iterable, Iterator

import numpy as np

from shardline.core.images import decode_upright
from shardline.inference.runtimes.tflite import network_input
from shardline.models.card import read_card
from shardline.models.networks.build import build_network
from shardline.models.networks.network import Network
from shardline.models.runtime import keras
from shardline.models.sizing import resize_for
from shardline.models.spec import NetworkSpec
from shardline.models.weights.restore import restore, restore_calibration
from shardline.models.weights.source import Weights


def published_network(model: str) -> Network:
    """The network of a SavedModel's folder, with its weights."""
    spec = read_card(model).spec
    network = build_network(spec)
    restore(network, Weights("shardline", spec.name, model, model))
    restore_calibration(network, model)
    return network


def keeps_float_activations(network: Network) -> bool:
    """Whether int8 is only for storing its weights.

    The channels around a depthwise convolution differ too much in range to share a scale: a MobileNetV3 with an
    accuracy of 0.75 is left with 0.14. Nor is it faster, since its gates would still run in float32.
    """
    return any(isinstance(layer, keras.layers.DepthwiseConv2D) for layer in network.backbone.submodules)


def calibration_inputs(images: Iterable[bytes], spec: NetworkSpec) -> Iterator[np.ndarray]:
    """Each encoded image as the network sees it: a uint8 batch of one."""
    resize = resize_for(spec.task, spec.image_size)
    for encoded in images:
        image = decode_upright(encoded, at_least=spec.image_size, white_level=spec.white_level)
        yield network_input(np.asarray(image), resize.of(image.height, image.width), spec.image_size)

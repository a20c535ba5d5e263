"""What every export starts from."""

from collections.abc import Iterable, Iterator

import numpy as np

from shardline.vision.images import decode_upright
from shardline.vision.models.card import read_card
from shardline.vision.models.sizing import resize_for
from shardline.vision.models.spec import NetworkSpec
from shardline.vision.networks.build import build_network
from shardline.vision.networks.network import Network
from shardline.vision.serving.runtimes.tflite import network_input
from shardline.vision.weights.restore import restore
from shardline.vision.weights.source import Weights


def published_network(model: str) -> Network:
    """The network of a SavedModel's folder, with its weights."""
    spec = read_card(model).spec
    network = build_network(spec)
    restore(network, Weights("shardline", spec.name, model, model))
    return network


def calibration_inputs(images: Iterable[bytes], spec: NetworkSpec) -> Iterator[np.ndarray]:
    """Each encoded image as the network sees it: a uint8 batch of one."""
    resize = resize_for(spec.task, spec.image_size)
    for encoded in images:
        image = decode_upright(encoded, at_least=spec.image_size, white_level=spec.white_level)
        yield network_input(np.asarray(image), resize.of(image.height, image.width), spec.image_size)

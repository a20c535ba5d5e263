"""Put initial weights into a network, count what was restored, and refuse a backbone that was not."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.vision.models.card import read_card
from shardline.vision.networks.network import Network
from shardline.vision.runtime import tf
from shardline.vision.weights.garden import GardenCheckpoint
from shardline.vision.weights.source import Weights
from shardline.vision.weights.timm import timm_values

Values = Iterable[tuple[tf.Variable, np.ndarray]]


def restore(network: Network, weights: Weights) -> str:
    """Returns one line on what was restored."""
    if weights.kind == "none":
        return "starting from random weights"
    readers = {"timm": _from_timm, "keras": _from_keras, "shardline": _from_shardline, "garden": _from_garden}
    restored = set()
    for variable, value in readers[weights.kind](network, weights.location):
        if tuple(variable.shape) == value.shape:
            variable.assign(value.astype(np.float32))
            restored.add(id(variable))
    backbone, top = ([id(variable) in restored for variable in part] for part in network.variables.values())
    if not all(backbone):
        cause = f"only {sum(backbone)} of the {len(backbone)} variables of the {network.spec.backbone} backbone match"
        raise bad_input(weights.origin, cause, "Set model.name to the network that these weights belong to.")
    counts = f"all {len(backbone)} of the backbone, {sum(top)} of {len(top)} above it"
    return f"restored {sum(backbone) + sum(top)} variables from {weights.origin}: {counts}"


def _from_timm(network: Network, location: str) -> Values:
    return timm_values(network.backbone, location)


def _from_keras(network: Network, location: str) -> Values:
    try:
        network.whole_backbone.load_weights(location)  # all or nothing
    except (ValueError, OSError) as error:
        cause = f"these are not the weights of Keras' {network.spec.backbone} without its top"
        raise bad_input(location, cause, "Give its `notop` .h5 file, or set model.name to match.") from error
    return [(variable, variable.numpy()) for variable in network.variables["backbone"]]


def _from_garden(network: Network, location: str) -> Values:
    checkpoint = GardenCheckpoint(location)
    parts = [("backbone", network.backbone)]
    if checkpoint.detector_layout() and network.spec.pyramid:
        parts += zip(("decoder", "head"), network.top, strict=True)
    replaced = {id(variable) for variable in network.class_variables}
    values = chain.from_iterable(checkpoint.values(*part) for part in parts)
    return [(variable, value) for variable, value in values if id(variable) not in replaced]


def _from_shardline(network: Network, model: str) -> Iterator[tuple[tf.Variable, np.ndarray]]:
    earlier, spec = read_card(model).spec, network.spec
    same_top = (earlier.name, earlier.task, earlier.anchors) == (spec.name, spec.task, spec.anchors)
    by_class = {id(variable) for variable in network.class_variables}
    try:
        reader = tf.train.load_checkpoint(storage.join(model, "variables/variables"))
        for part in ["backbone"] * (earlier.backbone == spec.backbone) + ["top"] * same_top:
            for index, variable in enumerate(network.variables[part]):
                if reader.has_tensor(key := f"network/{part}/{index}/.ATTRIBUTES/VARIABLE_VALUE"):
                    value = reader.get_tensor(key)
                    if id(variable) in by_class:
                        value = _carry_classes(
                            variable.numpy(), value, [*spec.labels.values()], [*earlier.labels.values()]
                        )
                    yield variable, value
    except (tf.errors.OpError, ValueError, IndexError) as error:
        raise bad_input(model, "the model's variables are damaged", "Copy the whole folder again.") from error


def _carry_classes(fresh: np.ndarray, trained: np.ndarray, names: list[str], earlier_names: list[str]) -> np.ndarray:
    """A new class head, in which the classes that the earlier model knew keep what it learned."""
    columns, earlier = fresh.reshape(-1, len(names)), trained.reshape(-1, len(earlier_names))
    for index, name in enumerate(names):
        if name in earlier_names:
            columns[:, index] = earlier[:, earlier_names.index(name)]
    return columns.reshape(fresh.shape)

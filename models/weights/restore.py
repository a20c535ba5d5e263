"""Put initial weights into a network, count what was restored, and refuse a backbone that was not."""

import numpy as np

from shardline.core import storage
from shardline.core.errors import bad_input, without_credentials
from shardline.models.backbones.backbone import Assignments
from shardline.models.card import read_card
from shardline.models.networks.network import Network
from shardline.models.recorded import way_forward
from shardline.models.runtime import tf
from shardline.models.spec import NetworkSpec
from shardline.models.weights.garden import GardenCheckpoint
from shardline.models.weights.source import Weights


def restore(network: Network, weights: Weights) -> str:
    """Returns one line on what was restored."""
    if weights.kind == "none":
        return "starting from random weights"
    readers = {"file": _from_file, "shardline": _from_shardline, "garden": _from_garden}
    restored = set()
    for variable, value in readers[weights.kind](network, weights.location):
        if tuple(variable.shape) == value.shape:
            variable.assign(value.astype(np.float32))
            restored.add(id(variable))

    backbone = network.variables["backbone"]
    top = network.variables["top"]
    in_backbone = sum(id(variable) in restored for variable in backbone)
    in_top = sum(id(variable) in restored for variable in top)
    if in_backbone < len(backbone):
        cause = f"only {in_backbone} of the {len(backbone)} variables of the {network.spec.backbone} backbone match"
        raise bad_input(weights.origin, cause, "Set model.name to the network that these weights belong to.")
    counts = f"all {in_backbone} of the backbone, {in_top} of {len(top)} above it"
    return f"restored {in_backbone + in_top} variables from {without_credentials(weights.origin)}: {counts}"


def restore_calibration(network: Network, model: str) -> None:
    """That of a SavedModel, if it has any. Training starts without."""
    reader = tf.train.load_checkpoint(storage.join(model, "variables/variables"))
    keys = {key.split("/")[1]: key for key in reader.get_variable_to_shape_map() if key.startswith("calibration/")}
    network.calibration = {name: tf.Variable(reader.get_tensor(key), trainable=False) for name, key in keys.items()}


def restores_top(spec: NetworkSpec, weights: Weights) -> bool:
    """Whether the weights are an earlier model's whose layers above the backbone fit this network."""
    return weights.kind == "shardline" and "top" in _shared_parts(read_card(weights.location).spec, spec)


def _from_file(network: Network, location: str) -> Assignments:
    yield from network.family.load(network.built_backbone, location)
    yield from network.load_top(location)


def _from_garden(network: Network, location: str) -> Assignments:
    checkpoint = GardenCheckpoint(location)
    parts = [("backbone", network.backbone)]
    if checkpoint.detector_layout() and network.spec.anchors:
        parts += zip(("decoder", "head"), network.top, strict=True)
    by_class = {id(variable) for variable in network.class_variables}
    for name, layer in parts:
        for variable, value in checkpoint.values(name, layer):
            if id(variable) not in by_class:
                yield variable, value


def _from_shardline(network: Network, model: str) -> Assignments:
    earlier = read_card(model).spec
    by_class = {id(variable) for variable in network.class_variables}
    try:
        reader = tf.train.load_checkpoint(storage.join(model, "variables/variables"))
        for part in _shared_parts(earlier, network.spec):
            for index, variable in enumerate(network.variables[part]):
                key = f"network/{part}/{index}/.ATTRIBUTES/VARIABLE_VALUE"
                if not reader.has_tensor(key):
                    continue
                value = reader.get_tensor(key)
                if id(variable) in by_class:
                    value = _carry_classes(variable.numpy(), value, network.spec, earlier)
                yield variable, value
    except (tf.errors.OpError, ValueError, IndexError) as error:
        raise bad_input(model, "the model's variables are damaged", way_forward(model)) from error


def _shared_parts(earlier: NetworkSpec, spec: NetworkSpec) -> list[str]:
    parts = []
    if earlier.backbone == spec.backbone:
        parts.append("backbone")
    if all(getattr(earlier, field) == getattr(spec, field) for field in ("name", "task", "pyramid", "anchors")):
        parts.append("top")
    return parts


def _carry_classes(fresh: np.ndarray, trained: np.ndarray, spec: NetworkSpec, earlier: NetworkSpec) -> np.ndarray:
    """A new class head, in which the classes that the earlier model knew keep what it learned."""
    names = list(spec.labels.values())
    earlier_names = list(earlier.labels.values())
    columns = fresh.reshape(-1, len(names))
    earlier_columns = trained.reshape(-1, len(earlier_names))
    for index, name in enumerate(names):
        if name in earlier_names:
            columns[:, index] = earlier_columns[:, earlier_names.index(name)]
    return columns.reshape(fresh.shape)

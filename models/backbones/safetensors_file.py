"""Read the file format in which the Hugging Face Hub keeps weights."""

from collections.abc import Container, Mapping
from typing import TYPE_CHECKING

from shardline.core.errors import bad_input
from shardline.models.backbones.backbone import Assignments

if TYPE_CHECKING:
    import numpy as np

    from shardline.models.runtime import tf

NORM_PARTS = ("weight", "bias", "running_mean", "running_var")  # PyTorch's names, in Keras' order


def read_tensors(file: str) -> dict[str, "np.ndarray"]:
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    try:
        return load_file(file)
    except (SafetensorError, TypeError) as error:
        raise bad_input(file, f"not a readable safetensors file ({error})", "Download it again.") from error


def refuse_deeper_network(file: str, prefix: str, layers: Container[str]) -> None:
    """A deeper network of a family has values for all variables of a shallower one, but they do not work there."""
    for name in read_tensors(file):
        layer = name.rpartition(".")[0]
        if layer.startswith(prefix) and layer not in layers:
            cause = f"it has a layer {layer}, which the backbone lacks"
            raise bad_input(file, cause, "Set model.name to the network that these weights belong to.")


def values_by_name(variables: Mapping[str, "tf.Variable"], file: str) -> Assignments:
    """Each variable whose name is in the file, with its value in TensorFlow's order of axes."""
    tensors = read_tensors(file)
    for name, variable in variables.items():
        if name not in tensors:
            continue
        value = tensors[name]
        if value.ndim == 4:  # a convolution's kernel
            value = value.transpose(2, 3, 1, 0)
        elif value.ndim == 2 and "embeddings" not in name:  # a dense layer's
            value = value.T
        yield variable, value

"""Read the file format in which the Hugging Face Hub keeps weights."""

from collections.abc import Mapping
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

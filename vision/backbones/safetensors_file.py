"""Read the file format in which the Hugging Face Hub keeps weights."""

from typing import TYPE_CHECKING

from shardline.core.errors import bad_input

if TYPE_CHECKING:
    import numpy as np


def read_tensors(file: str) -> dict[str, "np.ndarray"]:
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    try:
        return load_file(file)
    except (SafetensorError, TypeError) as error:
        raise bad_input(file, f"not a readable safetensors file ({error})", "Download it again.") from error

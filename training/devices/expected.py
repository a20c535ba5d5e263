"""Whether the Trainer will have an accelerator. The stages before it have to know, and load no TensorFlow."""

import ctypes
import os
from importlib.metadata import distributions

from shardline.core.process import borrowed_environment
from shardline.core.settings.schema import TrainSettings
from shardline.training.devices.accelerator import find_tpu
from shardline.training.devices.gpu import gpu_memories


def expected_hardware(settings: TrainSettings) -> str:
    """cpu, gpu or tpu. Only `auto` looks at this machine: a cluster gives the Trainer what the settings name."""
    if settings.accelerator != "auto":
        return settings.accelerator
    with borrowed_environment({}):
        if find_tpu(settings):
            return "tpu"
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return "gpu" if not is_hidden and _has_cudnn() and gpu_memories() else "cpu"


def _has_cudnn() -> bool:
    """Where TensorFlow looks for it. Without it, a card is of no use."""
    try:
        return any(distributions(name="nvidia-cudnn-cu12")) or bool(ctypes.CDLL("libcudnn.so.9"))
    except OSError:
        return False

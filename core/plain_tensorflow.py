"""TensorFlow without Keras, imported so that the host program's settings stay as they are."""

import importlib
import sys
import threading
from typing import Any

from shardline.core.process import borrowed_environment, hidden_modules, silenced, tensorflow_defaults
from shardline.core.usable_gpus import hide_unusable_gpus

# TensorFlow imports one of these if it can, only to restore optimisers. That would fix the host's Keras back end.
_KERAS_MODULES = ("keras.src.optimizers", "tf_keras.src.optimizers")
_import_lock = threading.Lock()


def import_tensorflow(for_batches: bool = True) -> Any:
    """The `tensorflow` module. If the host program has imported it already, it is used as it is."""
    with _import_lock:
        if "tensorflow" not in sys.modules:
            with borrowed_environment(tensorflow_defaults(for_batches)), hidden_modules(_KERAS_MODULES):
                tf = importlib.import_module("tensorflow")
                with silenced():  # the first look for a GPU prints an error where there is none
                    tf.config.list_physical_devices()
                hide_unusable_gpus(tf)
                with silenced():
                    tf.constant(0)  # starts the threads, while their number is in the environment
    return importlib.import_module("tensorflow")

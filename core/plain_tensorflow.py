"""TensorFlow without Keras, imported so that the host program's settings stay as they are."""

import importlib
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from shardline.core.parallel.resources import usable_cores

THREADS_FOR_AN_OP = "TF_NUM_INTRAOP_THREADS"

# TensorFlow imports one of these if it can, only to restore optimisers. That would fix the host's Keras back end.
_KERAS_MODULES = ("keras.src.optimizers", "tf_keras.src.optimizers")
_import_lock = threading.Lock()


def import_tensorflow(for_batches: bool = True) -> Any:
    """The `tensorflow` module. If the host program has imported it already, it is used as it is."""
    with _import_lock:
        if "tensorflow" not in sys.modules:
            with _borrowed_environment(environment_defaults(for_batches)), _without_keras():
                tf = importlib.import_module("tensorflow")
                with silenced():  # the first look for a GPU prints an error where there is none
                    tf.config.list_physical_devices()
                    tf.constant(0)  # starts the threads, while their number is in the environment
    return importlib.import_module("tensorflow")


def environment_defaults(for_batches: bool = True) -> dict[str, str]:
    """The variables that make TensorFlow fast and quiet, except those that are set already."""
    defaults = {
        "TF_CPP_MIN_LOG_LEVEL": "3",
        THREADS_FOR_AN_OP: str(usable_cores()),  # TensorFlow counts the host's cores, not the container's
    }
    # TensorFlow leaves oneDNN off on older processors. There it speeds up batches, but its convolutions take ten times
    # as long on a single image.
    if for_batches:
        defaults["TF_ENABLE_ONEDNN_OPTS"] = "1"
    return {name: value for name, value in defaults.items() if name not in os.environ}


@contextmanager
def _borrowed_environment(defaults: dict[str, str]) -> Iterator[None]:
    """Set the defaults. Afterwards remove them, and the variables that TensorFlow adds as it is imported."""
    before = set(os.environ)
    os.environ.update(defaults)
    try:
        yield
    finally:
        for name in set(os.environ) - before:
            del os.environ[name]


@contextmanager
def _without_keras() -> Iterator[None]:
    modules: dict[str, Any] = sys.modules
    hidden = [name for name in _KERAS_MODULES if name not in modules]
    modules.update(dict.fromkeys(hidden))  # importing a module that is None there raises ImportError
    try:
        yield
    finally:
        for name in hidden:
            del modules[name]


@contextmanager
def silenced() -> Iterator[None]:
    """Drop what native code writes straight to the terminal."""
    streams = (sys.stdout, sys.stderr)
    for stream in streams:
        stream.flush()
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        with open(os.devnull, "w") as sink, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for descriptor in saved:
                os.dup2(sink.fileno(), descriptor)
            yield
    finally:
        for stream in streams:
            stream.flush()
        for descriptor, original in saved.items():
            os.dup2(original, descriptor)
            os.close(original)

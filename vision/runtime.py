"""TensorFlow, set up for speed and silence. Import it from here, and only where it is used: it takes seconds."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from shardline.core.parallel.resources import usable_cores

os.environ["TF_USE_LEGACY_KERAS"] = "1"  # Model Garden runs on Keras 2
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # off by default on some processors
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# TensorFlow counts the host's cores, not the container's.
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(usable_cores()))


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


with silenced():
    import tensorflow as tf
    import tf_keras as keras

    tf.config.list_physical_devices()  # the first look for a GPU prints an error where there is none

tf.get_logger().setLevel(logging.ERROR)
logging.getLogger("absl").setLevel(logging.ERROR)

__all__ = ["keras", "silenced", "tf"]

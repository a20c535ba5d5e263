"""TensorFlow and Keras 2, set up for building networks. Import them from here, and only where they are used.

That takes seconds, and loads Keras. Code that only runs a SavedModel uses `plain_tensorflow` instead.
"""

import logging

from shardline.core.process import KERAS_2, borrowed_environment, silenced, tensorflow_defaults
from shardline.core.usable_gpus import hide_unusable_gpus

with borrowed_environment(tensorflow_defaults() | KERAS_2), silenced():
    import tensorflow as tf
    import tf_keras as keras

    tf.config.list_physical_devices()  # the first look for a GPU prints an error where there is none
hide_unusable_gpus(tf)

tf.get_logger().setLevel(logging.ERROR)
logging.getLogger("absl").setLevel(logging.ERROR)

__all__ = ["keras", "silenced", "tf"]

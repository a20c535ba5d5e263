"""TensorFlow and Keras 2, set up for building networks. Import them from here, and only where they are used.

That takes seconds, and changes the whole process. Code that only runs a SavedModel uses `plain_tensorflow` instead.
"""

import logging
import os

from shardline.core.process import KERAS_2, silenced, tensorflow_defaults

os.environ.update(tensorflow_defaults() | KERAS_2)

with silenced():
    import tensorflow as tf
    import tf_keras as keras

    tf.config.list_physical_devices()  # the first look for a GPU prints an error where there is none

tf.get_logger().setLevel(logging.ERROR)
logging.getLogger("absl").setLevel(logging.ERROR)

__all__ = ["keras", "silenced", "tf"]

"""How TensorFlow shares a CPU's cores among its ops."""

import os
from contextlib import suppress

from shardline.vision.plain_tensorflow import THREADS_FOR_AN_OP
from shardline.vision.runtime import tf


def run_ops_side_by_side() -> None:
    """On two cores, give each op one of them. Call it before the first op; it holds for the rest of the process.

    The ops of a step on features are too small to repay waking a second core. Enough of them are independent to keep
    two cores busy, but no more.
    """
    if os.environ.get(THREADS_FOR_AN_OP) == "2":
        with suppress(RuntimeError):  # TensorFlow has started its threads already
            tf.config.threading.set_intra_op_parallelism_threads(1)

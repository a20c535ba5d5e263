"""How TensorFlow shares a CPU's cores among its ops."""

import os
from contextlib import suppress

from shardline.core.plain_tensorflow import THREADS_FOR_AN_OP
from shardline.models.runtime import tf
from shardline.training.devices.hardware import Hardware


def share_cores(hardware: Hardware, backbone_mode: str) -> None:
    """With a frozen backbone on two cores, each op gets one. Call it before the first op; it holds for the process.

    The ops of a step on features are too small to repay waking a second core. Enough of them are independent to keep
    two cores busy, but no more.
    """
    if hardware.is_one_cpu and backbone_mode == "frozen" and os.environ.get(THREADS_FOR_AN_OP) == "2":
        with suppress(RuntimeError):  # TensorFlow has started its threads already
            tf.config.threading.set_intra_op_parallelism_threads(1)

"""Keep TensorFlow off cards that it lists but cannot run on, such as those that are newer than its build."""

import re
import subprocess
import sys
from typing import Any

from shardline.core.console import err

SECONDS_FOR_A_TRIAL = 90
# One of TensorFlow's own kernels, one of cuDNN's, and one that XLA compiles.
TRIAL = """
import sys
import tensorflow as tf

tf.config.set_soft_device_placement(False)
with tf.device(f"GPU:{sys.argv[1]}"):
    images = tf.ones([1, 8, 8, 8]) * 2
    convolved = tf.nn.conv2d(images, tf.ones([3, 3, 8, 8]), 1, "SAME")
    tf.function(lambda values: tf.exp(-values), jit_compile=True, autograph=False)(convolved).numpy()
"""


def hide_unusable_gpus(tf: Any) -> None:
    """Call it before TensorFlow's first op. A card of a generation that it was built for is taken on trust."""
    cards = tf.config.get_visible_devices("GPU")
    if not cards:
        return
    targets = tf.sysconfig.get_build_info().get("cuda_compute_capabilities", [])  # such as sm_89 and compute_90
    generations = {int(number) // 10 for number in re.findall(r"\d+", " ".join(targets))}
    usable = []
    for number, card in enumerate(tf.config.list_physical_devices("GPU")):
        details = tf.config.experimental.get_device_details(card)
        generation, _ = details.get("compute_capability", (None, None))
        if card in cards and (generation in generations or _passes_trial(number)):
            usable.append(card)
        elif card in cards:
            name = details.get("device_name", card.name)
            err.print(f"warning: TensorFlow {tf.__version__} cannot run on the {name}, so that card is not used")
    if usable != cards:
        tf.config.set_visible_devices(usable, "GPU")


def _passes_trial(number: int) -> bool:
    """In a process of its own: one that has used a card cannot give it up, and a failure may abort it."""
    command = [sys.executable, "-P", "-c", TRIAL, str(number)]
    try:
        return subprocess.run(command, capture_output=True, timeout=SECONDS_FOR_A_TRIAL).returncode == 0
    except subprocess.TimeoutExpired:
        return False

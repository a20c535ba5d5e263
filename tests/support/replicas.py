"""Run in a process of its own, since logical devices must exist before TensorFlow starts. Prints JSON."""

import json
import sys
from dataclasses import replace

import numpy as np
from networks import spec_of

from shardline.core.settings.loading import load_settings
from shardline.models.networks.build import build_network
from shardline.models.runtime import keras, tf
from shardline.training.devices.execution import plan_execution
from shardline.training.devices.hardware import Hardware
from shardline.training.plan import Phase
from shardline.training.step import TrainStep, prediction_step

OFF = {
    "augment": {"flip": False, "zoom": 0, "shift": 0, "rotation": 0, "contrast": 0, "colour": 0, "mosaic": 0},
    "train.optimizer": "sgd",
}


def examples(task):
    """Eight images. The first replica's have many boxes and the last one's none."""
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, 30, (8, 4, 2))
    counts = np.array([4, 4, 2, 1, 1, 1, 0, 0])[:, None]
    boxes = {
        "boxes": np.concatenate([corners, corners + rng.uniform(16, 32, corners.shape)], -1).astype(np.float32),
        "classes": np.where(np.arange(4) < counts, rng.integers(0, 2, (8, 4)), -1).astype(np.int32),
    }
    return {
        "images": tf.cast(tf.image.resize(rng.uniform(0, 255, (8, 4, 4, 3)), (64, 64)), tf.uint8),
        "extents": np.full((8, 2), 64, np.float32),
        "targets": boxes if task == "detection" else {"classes": np.arange(8, dtype=np.int32) % 2},
    }


def train(task, name, replicas, precision, batch_statistics):
    """Three steps in one call, compiled with the warp and the matching inside: as on one TPU, or on several GPUs."""
    strategy = tf.distribute.MirroredStrategy([f"CPU:{number}" for number in range(replicas)])
    hardware = Hardware("tpu" if replicas == 1 else "gpu", strategy, precision)
    phase = Phase("heads", 3, 8 // replicas, 0.003)
    keras.utils.set_random_seed(0)
    initial = build_network(spec_of(task, name, size=(64, 64)))
    with strategy.scope():
        network = build_network(initial.spec, precision)
    network.copy_from(initial)
    if not batch_statistics:  # those, and dropout, are each replica's own
        network.outputs = lambda features, training=False, outputs=network.outputs: outputs(features)
    phase = replace(phase, trains_backbone=batch_statistics)
    data = tf.data.Dataset.from_tensor_slices(examples(task)).repeat().batch(phase.batch_size, drop_remainder=True)
    data = data.map(lambda batch: batch | {"seed": tf.constant([0, 0], tf.int64)})
    execution = replace(
        plan_execution(hardware, phase, network.spec), jit_compile=True, depthwise_as_sums=True, steps_per_call=3
    )
    step = TrainStep(network, execution, phase, load_settings(None, {} if batch_statistics else OFF))
    steps, loss, _ = step.run(iter(strategy.distribute_datasets_from_function(lambda _: data)), 3)
    assert steps == int(step.optimizer.iterations.numpy()) == 3
    assert prediction_step(network, hardware)(next(iter(data)))
    before, after = (np.concatenate([np.ravel(v.numpy()) for v in net.variables["top"]]) for net in (initial, network))
    return loss, after - before


if __name__ == "__main__":
    [cpu] = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 4)
    task, name = sys.argv[1:]
    (one, one_update), (four, four_update) = (train(task, name, count, "float32", False) for count in (1, 4))
    difference = float(np.linalg.norm(four_update - one_update) / np.linalg.norm(one_update))
    halved, update = train(task, name, 1, "bfloat16", True)
    print(
        json.dumps({"one": one, "four": four, "difference": difference, "bfloat16": [halved, float(abs(update).max())]})
    )

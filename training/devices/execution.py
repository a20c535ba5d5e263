"""How a phase runs on the hardware. The feeds, the step and the loop follow this plan, and do not ask the hardware."""

import os
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from shardline.core.process import THREADS_FOR_AN_OP
from shardline.models.runtime import tf
from shardline.models.spec import NetworkSpec
from shardline.training.devices.hardware import Hardware
from shardline.training.plan import Phase

STEPS_PER_CALL = {"cpu": 1, "gpu": 10, "tpu": 50}  # the host waits for the device once in each call
# On a GPU, compiling takes about as long as it saves in this many steps. Both grow with the number of ops.
LEAST_STEPS_TO_COMPILE = 250
# Tuning cuDNN's depthwise convolutions takes about as long as 2,000 steps. Only a far longer phase could win that back.
LEAST_STEPS_TO_TUNE_DEPTHWISE = 10_000

# "host": with OpenCV. "step": on the device. "tf.data": on the hosts of a TPU slice, which run no Python.
Augmentation = Literal["host", "step", "tf.data"]
FeatureCache = Literal["disk", "device"] | None


@dataclass(frozen=True)
class ExecutionPlan:
    hardware: Hardware
    jit_compile: bool
    depthwise_as_sums: bool  # in what is compiled
    steps_per_call: int
    augmentation: Augmentation
    feature_cache: FeatureCache  # where the steps read a frozen backbone's features, if they pay and fit
    openvino: bool  # may run the frozen backbone
    overlaps_scoring: bool  # two batches at a time


def plan_execution(hardware: Hardware, phase: Phase, spec: NetworkSpec) -> ExecutionPlan:
    compiles_for_gpu = hardware.kind == "gpu" and phase.steps >= LEAST_STEPS_TO_COMPILE
    # A GPU reads scattered pixels quickly, and often has a small host. For a TPU the opposite holds.
    augmentation: Augmentation = "step" if compiles_for_gpu else "host"
    return ExecutionPlan(
        hardware=hardware,
        jit_compile=compiles_for_gpu or hardware.kind == "tpu",  # on a CPU, XLA would be far slower
        depthwise_as_sums=compiles_for_gpu and phase.steps < LEAST_STEPS_TO_TUNE_DEPTHWISE,
        steps_per_call=STEPS_PER_CALL[hardware.kind],
        augmentation="tf.data" if hardware.remote else augmentation,
        feature_cache=None if phase.trains_backbone else _feature_cache(hardware, spec),
        openvino=hardware.is_one_cpu and not phase.trains_backbone,
        overlaps_scoring=hardware.is_one_cpu,
    )


def _feature_cache(hardware: Hardware, spec: NetworkSpec) -> FeatureCache:
    if not hardware.accelerated:
        return "disk" if hardware.replicas == 1 else None
    if spec.proposals and hardware.kind == "tpu":
        return None  # its crops would have to be warped inside the step
    return "device" if hardware.hosts == 1 and not hardware.remote else None  # this process has to reach every device


def share_cores(hardware: Hardware, backbone_mode: str) -> None:
    """With a frozen backbone on two cores, each op gets one. Call it before the first op; it holds for the process.

    The ops of a step on features are too small to repay waking a second core. Enough of them are independent to keep
    two cores busy, but no more.
    """
    if hardware.is_one_cpu and backbone_mode == "frozen" and os.environ.get(THREADS_FOR_AN_OP) == "2":
        with suppress(RuntimeError):  # TensorFlow has started its threads already
            tf.config.threading.set_intra_op_parallelism_threads(1)

"""Where training runs, and what follows from that."""

from dataclasses import dataclass

from shardline.core.errors import bad_input
from shardline.core.resources import cpu_has_bfloat16
from shardline.core.settings import TrainSettings
from shardline.vision.runtime import tf

FIRST_GPU_WITH_BFLOAT16 = (8, 0)


@dataclass(frozen=True)
class Hardware:
    kind: str
    strategy: tf.distribute.Strategy
    precision: str

    @property
    def accelerated(self) -> bool:
        """An accelerator compiles the step with XLA and warps inside it. On a CPU both would be far slower."""
        return self.kind != "cpu"

    @property
    def replicas(self) -> int:
        return int(self.strategy.num_replicas_in_sync)


def find_hardware(settings: TrainSettings) -> Hardware:
    gpus = tf.config.list_physical_devices("GPU")
    if settings.accelerator == "tpu" or (settings.accelerator == "gpu" and not gpus):
        cause = f"TensorFlow finds no {settings.accelerator.upper()} on this machine"
        raise bad_input("train.accelerator", cause, "Run on a machine that has one, or set it to auto.")
    if gpus and settings.accelerator != "cpu":
        kind, strategy = "gpu", tf.distribute.MirroredStrategy()
        details = [tf.config.experimental.get_device_details(gpu) for gpu in gpus]
        has_bfloat16 = all(d.get("compute_capability", (0, 0)) >= FIRST_GPU_WITH_BFLOAT16 for d in details)
    else:
        if gpus:
            tf.config.set_visible_devices([], "GPU")
        kind, strategy, has_bfloat16 = "cpu", tf.distribute.get_strategy(), cpu_has_bfloat16()
    automatic = "bfloat16" if has_bfloat16 else "float32"
    return Hardware(kind, strategy, automatic if settings.precision == "auto" else settings.precision)

"""The distribution strategy, and what follows from the hardware under it."""

from dataclasses import dataclass
from functools import cache

from shardline.core.errors import bad_input
from shardline.core.parallel.resources import cpu_has_bfloat16
from shardline.core.parallel.workers import worker_hosts, worker_index
from shardline.core.settings.schema import TrainSettings
from shardline.training.accelerator import LOCAL
from shardline.vision.runtime import tf

FIRST_GPU_WITH_BFLOAT16 = (8, 0)
STEPS_PER_ACCELERATOR_CALL = 50


@dataclass(frozen=True)
class Hardware:
    kind: str
    strategy: tf.distribute.Strategy
    precision: str
    remote: bool = False  # a TPU slice on other hosts, which cannot read this one's disk

    @property
    def accelerated(self) -> bool:
        """An accelerator compiles the step with XLA and warps inside it. On a CPU both would be far slower."""
        return self.kind != "cpu"

    @property
    def replicas(self) -> int:
        return int(self.strategy.num_replicas_in_sync)

    @property
    def hosts(self) -> int:
        return max(len(worker_hosts()), 1)

    @property
    def steps_per_call(self) -> int:
        return STEPS_PER_ACCELERATOR_CALL if self.kind == "tpu" else 1

    @property
    def io_device(self) -> str | None:
        return "/job:localhost" if self.remote else None

    def agreed(self, value: float) -> float:
        """The mean over all hosts, so that they all keep the same checkpoint and stop at the same step."""
        if self.hosts == 1:
            return value
        return float(self.strategy.reduce("mean", self.strategy.run(lambda: tf.constant(value, tf.float64)), None))


def find_hardware(settings: TrainSettings, tpu: str | None) -> Hardware:
    gpus = tf.config.list_physical_devices("GPU")
    if tpu:
        kind = "tpu"
        strategy = _tpu_strategy(tpu)
        has_bfloat16 = True
    elif gpus and settings.accelerator != "cpu":
        kind = "gpu"
        strategy = _across_hosts() or tf.distribute.MirroredStrategy()
        details = [tf.config.experimental.get_device_details(gpu) for gpu in gpus]
        has_bfloat16 = all(card.get("compute_capability", (0, 0)) >= FIRST_GPU_WITH_BFLOAT16 for card in details)
    elif settings.accelerator == "gpu":
        fix = "Use the gpu image or install tensorflow[and-cuda], or set train.accelerator=auto."
        raise bad_input("train.accelerator", "TensorFlow finds no GPU on this machine", fix)
    else:
        if gpus:
            tf.config.set_visible_devices([], "GPU")
        kind = "cpu"
        strategy = _across_hosts() or tf.distribute.get_strategy()
        has_bfloat16 = cpu_has_bfloat16()
    automatic = "bfloat16" if has_bfloat16 else "float32"
    precision = automatic if settings.precision == "auto" else settings.precision
    return Hardware(kind, strategy, precision, remote=tpu not in (None, LOCAL))


def _across_hosts() -> tf.distribute.Strategy | None:
    hosts = worker_hosts()
    return _multi_worker_strategy(tuple(hosts)) if len(hosts) > 1 else None


@cache  # a process joins its cluster once
def _multi_worker_strategy(hosts: tuple[str, ...]) -> tf.distribute.Strategy:
    resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
        tf.train.ClusterSpec({"worker": list(hosts)}),
        task_type="worker",
        task_id=worker_index(),
        num_accelerators={"GPU": len(tf.config.get_visible_devices("GPU"))},
        rpc_layer="grpc",
    )
    return tf.distribute.MultiWorkerMirroredStrategy(resolver)


@cache
def _tpu_strategy(tpu: str) -> tf.distribute.Strategy:
    try:
        resolver = tf.distribute.cluster_resolver.TPUClusterResolver(tpu)
        tf.config.experimental_connect_to_cluster(resolver)
        tf.tpu.experimental.initialize_tpu_system(resolver)
        return tf.distribute.TPUStrategy(resolver)
    except (ValueError, RuntimeError, OSError, tf.errors.OpError) as error:
        cause = f"no TPU answered as {tpu!r} ({str(error).strip().splitlines()[0]})"
        raise bad_input("train.accelerator", cause, "Check train.tpu, and that nothing else is using it.") from error

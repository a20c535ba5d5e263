"""The devices, their precision and their distribution strategy."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property

from shardline.core.errors import InputError, bad_input
from shardline.core.parallel.workers import worker_hosts, worker_index
from shardline.core.settings.schema import TrainSettings
from shardline.models.runtime import tf
from shardline.training.devices.accelerator import LOCAL
from shardline.training.devices.gpu import Obstacle, gpu_obstacle
from shardline.training.devices.memory import Capacity, capacity_of, cpu_precision

FIRST_GPU_WITH_BFLOAT16 = (8, 0)  # compute capabilities
FIRST_GPU_WITH_FLOAT16 = (7, 0)  # earlier cards have no tensor cores, and on most of them float16 is slower


@dataclass(frozen=True)
class Hardware:
    kind: str
    strategy: tf.distribute.Strategy
    precision: str
    remote: bool = False  # a TPU slice on other hosts, which cannot read this one's disk
    warning: str | None = None

    @property
    def accelerated(self) -> bool:
        return self.kind != "cpu"

    @property
    def is_one_cpu(self) -> bool:
        return not self.accelerated and self.replicas == 1

    @cached_property
    def capacity(self) -> Capacity:
        return _gpu_capacity(self.precision) if self.kind == "gpu" else capacity_of(self.kind, self.precision)

    @property
    def replicas(self) -> int:
        return int(self.strategy.num_replicas_in_sync)

    @property
    def hosts(self) -> int:
        return max(len(worker_hosts()), 1)

    @property
    def io_device(self) -> str | None:
        return "/job:localhost" if self.remote else None

    def agreed(self, value: float) -> float:
        """The mean over all hosts, so that they all keep the same checkpoint and stop at the same step."""
        if self.hosts == 1:
            return value
        return float(self.strategy.reduce("mean", self.strategy.run(lambda: tf.constant(value, tf.float64)), None))


def find_hardware(settings: TrainSettings, tpu: str | None) -> Hardware:
    gpus = tf.config.get_visible_devices("GPU")
    warning = None
    if tpu:
        kind = "tpu"
        strategy = _tpu_strategy(tpu)
        automatic = "bfloat16"
    elif gpus and settings.accelerator != "cpu":
        kind = "gpu"
        strategy = _across_hosts() or _gpu_strategy(len(gpus))
        details = [tf.config.experimental.get_device_details(gpu) for gpu in gpus]
        automatic = _gpu_precision(min(card.get("compute_capability", (0, 0)) for card in details))
    elif settings.accelerator == "gpu":
        raise _no_gpu()
    else:
        if gpus:
            tf.config.set_visible_devices([], "GPU")
        elif settings.accelerator == "auto" and (obstacle := _obstacle()):
            unused = f"training on the CPU: this machine has an NVIDIA GPU, but {obstacle.cause}"
            warning = f"{unused}. {obstacle.fix} train.accelerator=cpu turns this warning off."
        kind = "cpu"
        strategy = _across_hosts() or tf.distribute.get_strategy()
        automatic = cpu_precision()
    if kind != "cpu":
        # Or float32 products are rounded, to 11 bits on a GPU and 8 on a TPU: too few for a box's corners.
        tf.config.experimental.enable_tensor_float_32_execution(False)
    precision = automatic if settings.precision == "auto" else settings.precision
    return Hardware(kind, strategy, precision, remote=tpu not in (None, LOCAL), warning=warning)


def warm_up_gpu() -> None:
    """Start CUDA, and load the libraries that the first convolution and product would wait for."""
    if tf.config.get_visible_devices("GPU") and len(worker_hosts()) <= 1:  # hosts have to meet before the first op
        with suppress(tf.errors.OpError):  # the Trainer reports it
            values = tf.ones([8, 8, 8, 8])
            (tf.nn.conv2d(values, values, 1, "SAME") @ values).numpy()


@cache  # a sweep's trials share a network only under one strategy
def _gpu_strategy(cards: int) -> tf.distribute.Strategy:
    return tf.distribute.OneDeviceStrategy("GPU:0") if cards == 1 else tf.distribute.MirroredStrategy()


@cache  # later on, the memory that this process has taken would count as another's
def _gpu_capacity(precision: str) -> Capacity:
    return capacity_of("gpu", precision)


def _gpu_precision(capability: tuple[int, int]) -> str:
    if capability >= FIRST_GPU_WITH_BFLOAT16:
        return "bfloat16"
    return "float16" if capability >= FIRST_GPU_WITH_FLOAT16 else "float32"


def _obstacle() -> Obstacle | None:
    if tf.config.list_physical_devices("GPU"):  # it was hidden as TensorFlow loaded
        fix = "Use a TensorFlow that was built for this card, as NVIDIA's containers have."
        return Obstacle(f"TensorFlow {tf.__version__} cannot run on it", fix)
    return gpu_obstacle()


def _no_gpu() -> InputError:
    cause = "TensorFlow finds no GPU on this machine"
    if obstacle := _obstacle():
        return bad_input("train.accelerator", f"{cause}: there is a card, but {obstacle.cause}", obstacle.fix)
    return bad_input("train.accelerator", cause, "Run it where an NVIDIA card is visible, or set it to auto.")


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
        if not tf.config.list_logical_devices("TPU"):  # initialising would then crash the process
            raise RuntimeError("TensorFlow finds no chip")
        tf.tpu.experimental.initialize_tpu_system(resolver)
        return tf.distribute.TPUStrategy(resolver)
    except (ValueError, RuntimeError, OSError, tf.errors.OpError) as error:
        cause = f"no TPU answered as {tpu!r} ({str(error).strip().splitlines()[0]})"
        fix = "Check train.tpu, and that nothing else is using it. On a machine without one, set train.accelerator=cpu."
        raise bad_input("train.accelerator", cause, fix) from error

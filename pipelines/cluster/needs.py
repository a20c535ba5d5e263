"""What each stage needs from a cluster, before it is put in Kubernetes' or Vertex's terms."""

import math
from typing import NamedTuple

from shardline.components.base.container_image import NO_LOCAL_TPU
from shardline.core.errors import bad_input
from shardline.core.settings.schema import Settings
from shardline.store.manifests import Push, TrainerManifest

RETRY_DELAY_SECONDS = 30

PUSHER_CPUS = 0.5
PUSHER_MEMORY_GB = 1.0
PUSHER_HOURS = 0.5
TRAINER_MEMORY_GB = 16
MEMORY_GB_PER_TPU_CHIP = 32


class Needs(NamedTuple):
    cpus: float
    memory_gb: float
    hours: float  # for one attempt
    environment: dict[str, str]
    gpus: int = 0
    tpu_chips: int = 0

    @property
    def deadline_seconds(self) -> int:
        return math.ceil(3600 * self.hours)


def needs_of(stage: str, settings: Settings) -> Needs:
    cluster = settings.cluster
    if stage == TrainerManifest.stage:
        return _trainer_needs(settings)
    if stage == Push.stage:
        return Needs(PUSHER_CPUS, PUSHER_MEMORY_GB, PUSHER_HOURS, dict(cluster.env))
    return Needs(cluster.cpus, cluster.memory_gb, cluster.hours, dict(cluster.env))


def _trainer_needs(settings: Settings) -> Needs:
    cluster = settings.cluster
    train = settings.train
    memory_gb = cluster.trainer_memory_gb or TRAINER_MEMORY_GB
    needs = Needs(cluster.trainer_cpus, memory_gb, cluster.trainer_hours, dict(cluster.env))
    if train.accelerator == "gpu":
        return needs._replace(gpus=cluster.gpus)
    if train.accelerator == "tpu" and train.tpu in (None, "local"):
        chips = _tpu_chips(cluster.tpu_topology)
        return needs._replace(tpu_chips=chips, memory_gb=cluster.trainer_memory_gb or MEMORY_GB_PER_TPU_CHIP * chips)
    if train.accelerator == "tpu":  # a named slice has its own hosts, so the task needs no chips
        return needs._replace(environment=NO_LOCAL_TPU | needs.environment)
    return needs


def _tpu_chips(topology: str) -> int:
    """The number of chips in a topology such as 2x2, which must fit on one host."""
    chips = math.prod(int(side) for side in topology.split("x"))
    if chips > 4 and topology != "2x4":  # v5e and v6e also come with eight chips on a host
        cause = f"{topology} spans several hosts, and a KFP task is one pod"
        raise bad_input("cluster.tpu_topology", cause, "Use 1x1, 2x2, 2x4 or 2x2x1, or name a slice in train.tpu.")
    return chips

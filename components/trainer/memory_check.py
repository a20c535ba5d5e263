"""Refuse an input size that this machine cannot train at, before any image is resized to it."""

from shardline.components.trainer.default_model import likeliest_model
from shardline.components.trainer.start import with_serving_resolved
from shardline.core.data.dataset import TaskName
from shardline.core.parallel.resources import cpu_has_bfloat16
from shardline.core.progress import Progress
from shardline.core.settings.schema import Settings
from shardline.models.catalog import MODELS
from shardline.models.spec import NetworkSpec
from shardline.models.weights.source import Weights, find_weights
from shardline.store.request import Request
from shardline.training.devices.accelerator import find_tpu
from shardline.training.devices.gpu import gpu_memories
from shardline.training.devices.memory import Capacity, Workload, capacity_of, require_memory
from shardline.training.plan import plan_phases


def refuse_what_cannot_fit(request: Request) -> None:
    """The data has not been read, so this assumes the task that takes least. The Trainer checks again."""
    settings, _ = with_serving_resolved(request, Progress())
    size = settings.model.image_size
    if not size or not _trains_on_cpu(settings):
        return
    precision: str = settings.train.precision
    if precision == "auto":
        precision = "bfloat16" if cpu_has_bfloat16() else "float32"
    capacity = capacity_of("cpu", precision)
    weights = find_weights(likeliest_model(settings.model, request), Progress())
    tasks = [task for task, models in MODELS.items() if weights.model_name in models]
    workloads = [_largest_step(_bare_spec(weights, task, size), settings, weights, capacity) for task in tasks]
    require_memory(min(workloads, key=lambda workload: workload.bytes(capacity)), capacity)


def _trains_on_cpu(settings: Settings) -> bool:
    train = settings.train
    return train.accelerator == "cpu" or (train.accelerator == "auto" and not (gpu_memories() or find_tpu(train)))


def _bare_spec(weights: Weights, task: TaskName, size: tuple[int, int]) -> NetworkSpec:
    model = MODELS[task][weights.model_name]
    return NetworkSpec(
        task=task,
        name=weights.model_name,
        architecture=model.architecture,
        backbone=model.backbone,
        labels={1: ""},
        image_size=size,
        pyramid=model.pyramid,
    )


def _largest_step(spec: NetworkSpec, settings: Settings, weights: Weights, capacity: Capacity) -> Workload:
    phases = plan_phases(spec, settings, images=1, pretrained=weights.kind != "none")
    workloads = [Workload(spec, phase.batch_size, phase.trains_backbone, caches_features=True) for phase in phases]
    return max(workloads, key=lambda workload: workload.bytes(capacity))

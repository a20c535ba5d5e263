"""Refuse an input size that this machine cannot train at, before any image is resized to it."""

from shardline.components.trainer.default_model import likeliest_model
from shardline.components.trainer.start import with_serving_resolved
from shardline.components.trainer.student import for_teacher
from shardline.core.progress import Progress
from shardline.core.settings.schema import Settings
from shardline.models.catalog import MODELS, spec_for
from shardline.models.spec import NetworkSpec
from shardline.models.weights.source import Weights, find_weights
from shardline.store.request import Request
from shardline.training.devices.expected import expected_hardware
from shardline.training.devices.memory import Capacity, Workload, capacity_of, cpu_precision, require_memory
from shardline.training.plan import plan_phases


def refuse_what_cannot_fit(request: Request) -> None:
    """The data has not been read, so this assumes the task that takes least. The Trainer checks again."""
    request = for_teacher(request)  # which trains first, if there is one
    settings, _ = with_serving_resolved(request, Progress())
    size = settings.model.image_size
    if not size or expected_hardware(settings.train) != "cpu":
        return
    capacity = capacity_of("cpu", cpu_precision() if settings.train.precision == "auto" else settings.train.precision)
    weights = find_weights(likeliest_model(settings.model, request), Progress())
    name = weights.model_name
    specs = [spec_for(name, task, {1: ""}, size) for task, models in MODELS.items() if name in models]
    workloads = [_largest_step(spec, settings, weights, capacity) for spec in specs]
    require_memory(min(workloads, key=lambda workload: workload.bytes(capacity)), capacity)


def _largest_step(spec: NetworkSpec, settings: Settings, weights: Weights, capacity: Capacity) -> Workload:
    phases = plan_phases(spec, settings, images=1, pretrained=weights.pretrained)
    workloads = [Workload(spec, phase.batch_size, phase.trains_backbone, caches_features=True) for phase in phases]
    return max(workloads, key=lambda workload: workload.bytes(capacity))

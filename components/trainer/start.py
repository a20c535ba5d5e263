"""The weights that training starts from, which may be those of the name's serving version."""

from dataclasses import dataclass

from shardline.components.base.stage import Stage
from shardline.core.settings.schema import Settings
from shardline.store.request import Request
from shardline.store.versions import Versions
from shardline.vision.weights.source import Weights, find_weights


@dataclass(frozen=True)
class Start:
    weights: Weights
    identity: str  # its part in the Trainer's key
    serving_version: int | None


def _follows_serving(request: Request) -> bool:
    return request.settings.model.weights in ("serving", request.root.serving(request.name))


def with_serving_resolved(request: Request) -> tuple[Settings, int | None]:
    """Settings that name the serving version's folder, or ImageNet before there is one, and that version."""
    settings = request.settings
    if not _follows_serving(request):
        return settings, None
    number = Versions(request.root, request.name).serving
    weights = request.root.serving(request.name, number) if number else "imagenet"
    model = settings.model.model_copy(update={"weights": weights})
    return settings.model_copy(update={"model": model}), number


def starting_point(stage: Stage) -> Start:
    settings, number = with_serving_resolved(stage.request)
    if number:
        stage.use(settings.model.weights)
    weights = find_weights(settings.model, stage.progress)
    # Which version it is stays out of the key, or each one that is published would cause another training.
    identity = f"serving {stage.request.name}" if _follows_serving(stage.request) else weights.identity
    return Start(weights, identity, number)

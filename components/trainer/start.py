"""The weights that training starts from, which may be those of the name's serving version."""

from dataclasses import dataclass

from shardline.components.base.stage import Stage
from shardline.components.trainer.default_model import possible_models, with_model_chosen
from shardline.core.progress import Progress
from shardline.core.settings.schema import Settings
from shardline.models.weights.source import Weights, find_weights
from shardline.store.integrity.versions import ensure_intact, open_versions
from shardline.store.manifests import Records
from shardline.store.request import Request


@dataclass(frozen=True)
class Start:
    weights: Weights
    identity: str  # its part in the Trainer's key
    serving_version: int | None


def _follows_serving(request: Request) -> bool:
    return request.settings.model.weights in ("serving", request.root.serving(request.name))


def with_serving_resolved(request: Request, progress: Progress) -> tuple[Settings, int | None]:
    """Settings that name the serving version's folder, or ImageNet before there is one, and that version.

    It is restored if it is damaged.
    """
    settings = request.settings
    if not _follows_serving(request):
        return settings, None
    versions = open_versions(request.root, request.name, progress)
    number = versions.serving
    if number:
        ensure_intact(versions, number, progress)
    weights = request.root.serving(request.name, number) if number else "imagenet"
    model = settings.model.model_copy(update={"weights": weights})
    return settings.model_copy(update={"model": model}), number


def fetch_weights(request: Request, progress: Progress) -> None:
    """All that the run may start from, so that bad weights fail early and its stages need no network for them."""
    settings, _ = with_serving_resolved(request, progress)
    for model in possible_models(settings.model, request):
        find_weights(model, progress)


def starting_point(stage: Stage) -> Start:
    settings, number = with_serving_resolved(stage.request, stage.progress)
    if number:
        stage.use(settings.model.weights)
    model = with_model_chosen(settings.model, stage.request, stage.input(Records), stage.progress)
    weights = find_weights(model, stage.progress)
    # Which version it is stays out of the key, or each one that is published would cause another training.
    identity = f"serving {stage.request.name}" if _follows_serving(stage.request) else weights.identity
    return Start(weights, identity, number)

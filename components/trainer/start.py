"""The weights that training starts from, which may be those of the name's serving version."""

from shardline.components.trainer.default_model import possible_models
from shardline.components.trainer.student import FOR_CLASSES, FOR_SMALL_OBJECTS, for_teacher
from shardline.core.progress import Progress
from shardline.core.settings.schema import Settings
from shardline.models.weights.source import find_weights
from shardline.store.integrity.versions import ensure_intact, open_versions
from shardline.store.request import Request


def follows_serving(request: Request) -> bool:
    return request.settings.model.weights in ("serving", request.root.serving(request.name))


def with_serving_resolved(request: Request, progress: Progress) -> tuple[Settings, int | None]:
    """Settings that name the serving version's folder, or ImageNet before there is one, and that version.

    It is restored if it is damaged.
    """
    settings = request.settings
    if not follows_serving(request):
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
    if settings.preset == "small":
        one_for_each_backbone = [FOR_CLASSES, FOR_SMALL_OBJECTS]
        names = [settings.model.name] if settings.model.name else one_for_each_backbone
        models = [settings.model.model_copy(update={"name": name}) for name in names]
        models += possible_models(for_teacher(request).settings.model, request)
    else:
        models = possible_models(settings.model, request)
    for model in models:
        find_weights(model, progress)

"""The network that an audit uses: a run's, as far as it can be trained out of fold on cached features."""

from dataclasses import replace

from shardline.components.trainer.input_size import choose_input_size
from shardline.core.data.dataset import TaskName
from shardline.core.progress import Progress
from shardline.core.settings.schema import WEIGHT_KEYWORDS, ModelSettings, Settings
from shardline.models.catalog import DEFAULT_MODEL, find_model, models_for
from shardline.models.choice import choose_model
from shardline.models.sizing import TRANSFORMERS
from shardline.models.weights.source import Weights, find_weights, with_absolute_weights
from shardline.store.manifests import Records
from shardline.store.root import Root
from shardline.tasks import TASKS
from shardline.tools.data.audit.fold_records import Fold
from shardline.training.backbone_trial import Trial

PUBLISHED = "imagenet"
LEAST_IMAGES_FOR_A_TRIAL = 500  # with fewer, it would cost about as much as reading all of their pixels


def choose_weights(model: ModelSettings, records: Records, progress: Progress) -> Weights:
    """Random weights tell nothing, and a trained model has learned the labels, wrong ones too. Neither is used."""
    tiled = records.tiling is not None
    choice = choose_model(records.task, records.image_size, tiled, len(records.labels), records.statistics.most_boxes)
    has_own_weights = model.weights not in WEIGHT_KEYWORDS
    if has_own_weights and (owner := _plain(model.name or DEFAULT_MODEL, TASKS[records.task].family)):
        weights = find_weights(with_absolute_weights(model).model_copy(update={"name": owner}), progress)
        if weights.kind != "shardline":
            return weights
    if model.weights != PUBLISHED:
        progress.note(f"an audit starts from published weights, not from model.weights={model.weights}")
    name = _plain(model.name or choice.name, records.task)
    if name is None:
        name = choice.name
        progress.note(f"no dense detector has the backbone of {model.name}, so the audit uses {name}")
    return find_weights(ModelSettings(name=name), progress)


def at_chosen_size(
    folds: list[Fold], weights: Weights, root: Root, settings: Settings, progress: Progress
) -> list[Fold]:
    """For a classifier, which may read fewer pixels than its records have."""
    if weights.model_name in TRANSFORMERS and sum(len(fold.tiles) for fold in folds) < LEAST_IMAGES_FOR_A_TRIAL:
        return folds
    size, reason = choose_input_size(weights, Trial(folds[0].records, root, settings, progress))
    if reason:
        progress.note(f"chose {max(size)} px: {reason} (model.image_size overrides this)")
    return [replace(fold, records=fold.records.model_copy(update={"image_size": size})) for fold in folds]


def _plain(name: str, task: TaskName) -> str | None:
    """For a detector, the dense one on the same backbone, if there is one."""
    backbone = find_model(name, task).backbone
    if not TASKS[task].has_boxes:
        return name
    dense = {model.backbone: other for other, model in models_for(task).items() if model.architecture.endswith("dense")}
    return dense.get(backbone)

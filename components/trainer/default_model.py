"""The model of a run that names none. The data chooses once for each name, which then keeps that architecture."""

from shardline.components.trainer.input_size import choose_input_size, kept_input_size
from shardline.core.progress import Progress
from shardline.core.settings.schema import ModelSettings
from shardline.models.catalog import DEFAULT_MODEL, find_model
from shardline.models.choice import TWO_STAGE, Choice, after_trial, choose_model, possible_choices, serving_cost
from shardline.models.weights.source import find_weights
from shardline.store.manifests import Records
from shardline.store.names import ChosenModel, NameRecord
from shardline.store.request import Request
from shardline.tasks import TASKS
from shardline.training.backbone_trial import Trial

RESNET_TRIAL_SIZE = (128, 128)
CROP_TRIAL_SIZE = (112, 112)  # for the transformer, which has as many patches there as a ResNet has cells


def with_model_chosen(model: ModelSettings, request: Request, records: Records, progress: Progress) -> ModelSettings:
    """With a name, unless the weights have one. A classifier also gets its `image_size`."""
    trial = Trial(records, request.root, request.settings, progress)
    name = _chosen_name(request, trial, progress) if _is_left_to_choose(model) else None
    model = model.model_copy(update={"name": name or model.name})
    size = records.image_size
    if not TASKS[records.task].has_boxes:
        size = kept_input_size(find_weights(model, progress), request, trial, progress)
        model = model.model_copy(update={"image_size": size})
    if name:
        progress.note(f"to serve, it takes {serving_cost(name, records.task, size, records.tiling is not None)}")
    return model


def _chosen_name(request: Request, trial: Trial, progress: Progress) -> str:
    records = trial.records
    tiled = records.tiling is not None
    choice = choose_model(records.task, records.image_size, tiled, len(records.labels), records.statistics.most_boxes)
    if not _kept_model(request):
        choice = _tried(choice, request, trial, progress)
        ChosenModel(name=choice.name).create(_location(request))  # unless another run was first
    name = _kept_model(request) or choice.name
    if name == choice.name and not choice.challenger:
        progress.note(f"chose {name}: {choice.reason} (model.name overrides this)")
    elif name in (choice.name, choice.challenger) and _chooses_model(request):
        progress.note(f"keeping {name}, which the first run under this name chose (model.name overrides this)")
    else:
        better = f"--set model.name={choice.name} may score higher"
        progress.note(f"keeping {name}, as in earlier runs under this name; {better}")
    return name


def _tried(choice: Choice, request: Request, trial: Trial, progress: Progress) -> Choice:
    """The winner of the short trial, where the choice calls for one."""
    if not choice.challenger:
        return choice
    from shardline.training.augmentation.mirroring import mirrored_classes

    records = trial.records
    if trial.sample is None:
        return choice._replace(challenger=None)
    if choice.challenger == TWO_STAGE and mirrored_classes(records, request.root).by_place:
        return Choice(choice.name, "some classes differ by their place, which a second stage's crops do not show")
    transformer, resnet = (
        find_weights(ModelSettings(name=find_model(name, records.task).backbone), progress)
        for name in (choice.name, choice.challenger)
    )
    resnet_accuracy = trial.accuracy(resnet, RESNET_TRIAL_SIZE)  # first: if it is good enough, no more pixels are tried
    size = CROP_TRIAL_SIZE if TASKS[records.task].has_boxes else choose_input_size(transformer, trial)[0]
    return after_trial(choice, trial.accuracy(transformer, size), resnet_accuracy)


def possible_models(model: ModelSettings, request: Request) -> list[ModelSettings]:
    """Before the data has been read: those whose weights the run may need."""
    if not _is_left_to_choose(model):
        return [model]
    kept = _kept_model(request)
    names = [kept] if kept else possible_choices(model.image_size)
    return [model.model_copy(update={"name": name}) for name in names]


def likeliest_model(model: ModelSettings, request: Request) -> ModelSettings:
    """Before the data has been read: the one that trains unless the data speaks against it."""
    if model.name or model.tiles in ("auto", "off"):
        return possible_models(model, request)[-1]
    return possible_models(model, request)[0]  # tiles go to a ResNet


def _is_left_to_choose(model: ModelSettings) -> bool:
    """Other weights belong to one network already."""
    return model.name is None and model.weights == "imagenet"


def _chooses_model(request: Request) -> bool:
    record = NameRecord.read_if_there(request.root.name(request.name, "name.json"))
    return record is None or record.chooses_model


def _kept_model(request: Request) -> str | None:
    if not _chooses_model(request):
        return DEFAULT_MODEL
    chosen = ChosenModel.read_if_there(_location(request))
    return chosen.name if chosen else None


def _location(request: Request) -> str:
    return request.root.name(request.name, "model.json")

"""A classifier's input size. Its records keep as many pixels as may pay, and its network may read fewer."""

from shardline.components.base.presets import teachers_settings
from shardline.core.images import Size
from shardline.core.progress import Progress
from shardline.core.settings.schema import ModelSettings
from shardline.models.choice import GOOD_ENOUGH, more_pixels_pay
from shardline.models.sizing import TRANSFORMERS, usual_input
from shardline.models.weights.source import Weights
from shardline.store.manifests import Records
from shardline.store.names import ChosenSize
from shardline.store.request import Request
from shardline.tasks import TASKS
from shardline.training.backbone_trial import Trial
from shardline.training.devices.expected import expected_hardware


def choose_input_size(weights: Weights, trial: Trial) -> tuple[Size, str]:
    """The size, and for people the reason, if there was a choice."""
    settings = trial.settings
    full = trial.records.image_size
    if settings.model.image_size or not TASKS[trial.records.task].names_one_class:  # a label may name any small part
        return full, ""
    usual = usual_input(full, weights.model_name, teachers_settings(settings).preset)
    if usual == full or weights.model_name not in TRANSFORMERS or not weights.pretrained:
        return usual, ""
    if settings.preset == "accurate" and expected_hardware(settings.train) != "cpu":
        return full, "pixels cost little on an accelerator"
    if trial.sample is None:
        return usual, "there are too few images to try more pixels"
    least = usual_input(full, weights.model_name, "fast")  # so that all presets come to the same answer
    before = trial.accuracy(weights, least)
    if max(trial.accuracies.values()) >= GOOD_ENOUGH:
        return usual, "a short trial left few errors for more pixels to mend"
    after = trial.accuracy(weights, full)
    figures = f"a short trial named {before:.0%} of held-out samples at {max(least)} px, and {after:.0%} at {max(full)}"
    if more_pixels_pay(before, after):
        return full, f"more pixels pay; {figures}"
    return usual, f"more pixels gain too little for their cost; {figures}"


def kept_input_size(weights: Weights, request: Request, trial: Trial, progress: Progress) -> Size:
    """The data chooses once for each name and preset."""
    if request.settings.model.image_size or weights.model_name not in TRANSFORMERS:
        return choose_input_size(weights, trial)[0]
    location = request.root.name(request.name, f"image-size-{request.settings.preset}-input.json")
    kept = ChosenSize.read_if_there(location)
    if kept is None:
        size, reason = choose_input_size(weights, trial)
        if not reason:
            return size
        if ChosenSize(image_size=size).create(location):
            progress.note(f"chose {max(size)} px: {reason} (model.image_size overrides this)")
            return size
        kept = ChosenSize.read(location)  # another run was first
    size = min(kept.image_size, trial.records.image_size)
    progress.note(f"keeping {max(size)} px, as in earlier runs under this name (model.image_size overrides this)")
    return size


def as_read_by(model: ModelSettings, records: Records) -> Records:
    """With the input size of the chosen `model`, to which larger images are shrunk as they are read."""
    if not TASKS[records.task].has_boxes and model.image_size:
        return records.model_copy(update={"image_size": model.image_size})
    return records


def fast_readings(records: Records, model_name: str) -> list[Records]:
    """Each way in which a run with the preset `fast` may have read them."""
    usual = ModelSettings(image_size=usual_input(records.image_size, model_name, "fast"))
    return [records, as_read_by(usual, records)]

"""An Object Detection API pipeline.config as Shardline settings."""

import re
from typing import Any, NamedTuple

import yaml
from google.protobuf.text_format import ParseError
from pydantic import Field, ValidationError
from rich.console import Console

from shardline.core import storage
from shardline.core.console import Shown
from shardline.core.errors import bad_input
from shardline.core.settings.schema import Settings
from shardline.core.text.decoding import decode
from shardline.core.text.display import printable
from shardline.core.text.text_proto import Node, parse_text_proto

MAX_CONFIG_BYTES = 1_000_000
DEFAULT_BATCH = 32  # the API's own


class NearestModel(NamedTuple):
    pattern: str  # looked for in the feature extractor's type
    name: str
    same_architecture: bool


# The first match wins.
NEAREST_MODELS = (
    NearestModel(r"efficientnet-b0", "efficientdet-d0", same_architecture=True),
    NearestModel(r"efficientnet-b1", "efficientdet-d1", same_architecture=True),
    NearestModel(r"efficientnet", "efficientdet-d1", same_architecture=False),
    NearestModel(r"ssd_resnet50_v1_fpn", "resnet50", same_architecture=True),
    NearestModel(r"ssd_mobilenet_v2_fpn", "mobilenetv2", same_architecture=True),
    NearestModel(r"mobile", "mobilenetv2", same_architecture=False),
    NearestModel(r"", "resnet50", same_architecture=False),
)
CROPS = ("ssd_random_crop", "random_crop_image", "random_crop_pad_image", "random_square_crop_by_scale")
RATES = ("learning_rate_base", "initial_learning_rate", "learning_rate")


class ImportResult(Shown):
    """The `settings`, with `notices` of what was approximated."""

    settings: dict[str, dict[str, Any]]
    notices: list[str]
    not_carried_over: list[str]
    yaml: str = Field(exclude=True)

    def show(self, out: Console) -> None:
        out.file.write(self.yaml)


def _set(imported: ImportResult, key: str, value: Any) -> None:
    """Set `section.name`, unless the config gave no value for it."""
    if value is not None and value != []:
        section, name = key.split(".")
        imported.settings.setdefault(section, {})[name] = value


def _as_yaml(imported: ImportResult) -> str:
    text = yaml.safe_dump(imported.settings, sort_keys=False, allow_unicode=True)
    for title, lines in (("Notices", imported.notices), ("Not carried over", imported.not_carried_over)):
        if lines:
            text += f"\n# {title}:\n"
        for line in lines:
            on_one_line = " ".join(line.split())  # a line break would end the comment
            text += f"#   {printable(on_one_line)}\n"
    return text


def import_config(file: str) -> ImportResult:
    location = storage.absolute(file)
    fix = "Give the pipeline.config that the Object Detection API trained with."
    if not storage.is_file(location):
        raise bad_input(file, "there is no such file", fix)
    if storage.size(location) > MAX_CONFIG_BYTES:
        raise bad_input(file, f"it is larger than the limit of {MAX_CONFIG_BYTES:,} bytes", fix)
    imported = ImportResult(settings={}, notices=[], not_carried_over=[], yaml="")
    try:
        config = parse_text_proto(decode(storage.read_bytes(location)).text)
        if not config.find_all("model.*"):
            raise bad_input(file, "it has no `model` section", fix)
        _import_model(config, imported)
        _import_size(config, imported)
        _import_training(config, imported)
        _import_augmentation(config, imported)
        _import_data(config, imported)
        Settings.model_validate(imported.settings)
    except ValidationError as error:
        fault = error.errors()[0]
        setting = ".".join(map(str, fault["loc"]))
        raise bad_input(file, f"{setting}: {fault['msg']}", "Correct that value.") from None
    except (ParseError, ValueError) as error:
        cause = f"it is not valid protobuf text ({printable(_briefly(str(error)))})"
        raise bad_input(file, cause, "Correct that place.") from None
    imported.not_carried_over = list(config.unused())
    imported.yaml = _as_yaml(imported)
    return imported


def _briefly(message: str) -> str:
    """The parser quotes the whole line between the place and the cause."""
    return message if len(message) < 200 else f"{message[:80]} … {message[-100:]}"


def _number(config: Node, path: str) -> float | None:
    text = config.take(path)
    return None if text is None else float(text.removesuffix("f"))


def _integer(config: Node, path: str) -> int | None:
    text = config.take(path)
    return None if text is None else int(text)


def _import_model(config: Node, imported: ImportResult) -> None:
    extractor = config.take("model.*.feature_extractor.type") or config.find_all("model.*")[0].name
    nearest = next(model for model in NEAREST_MODELS if re.search(model.pattern, extractor))
    _set(imported, "model.name", nearest.name)
    if not nearest.same_architecture:
        imported.notices.append(f"Shardline has no {extractor}; {nearest.name} is the nearest detector.")
    _set(imported, "model.weights", "imagenet")
    if checkpoint := config.take("train_config.fine_tune_checkpoint"):
        imported.notices.append(f"{checkpoint} has the Object Detection API's layout; ImageNet weights take its place.")


def _import_size(config: Node, imported: ImportResult) -> None:
    resizer = "model.*.image_resizer.fixed_shape_resizer"
    height = _integer(config, f"{resizer}.height")
    width = _integer(config, f"{resizer}.width")
    if height and width:
        imported.notices.append("Images keep their aspect ratio inside model.image_size; they are not stretched.")
    else:
        resizer = "model.*.image_resizer.keep_aspect_ratio_resizer"
        height = _integer(config, f"{resizer}.min_dimension")
        width = _integer(config, f"{resizer}.max_dimension")
        pads_to_square = config.take(f"{resizer}.pad_to_max_dimension") or ""
        if pads_to_square.lower() == "true":
            height = width
    if height and width:
        _set(imported, "model.image_size", [height, width])


def _import_training(config: Node, imported: ImportResult) -> None:
    _set(imported, "train.steps", _integer(config, "train_config.num_steps") or None)  # 0 means "for ever"
    _set(imported, "train.batch_size", _integer(config, "train_config.batch_size") or DEFAULT_BATCH)
    _set(imported, "train.scale_with_replicas", False)
    _set(imported, "train.backbone", "train")
    for optimizer in config.find_all("train_config.optimizer.*"):
        if optimizer.name.endswith("_optimizer"):
            _import_optimizer(optimizer, imported)


def _import_optimizer(optimizer: Node, imported: ImportResult) -> None:
    _set(imported, "train.optimizer", "adam" if optimizer.name == "adam_optimizer" else "sgd")
    if optimizer.name == "rms_prop_optimizer":
        imported.notices.append("RMSProp becomes SGD with momentum, which it resembles at the API's epsilon of 1.")
    for momentum in optimizer.find_all("momentum_optimizer_value"):
        momentum.used = round(float(momentum.value or 0), 4) == 0.9  # any other momentum is not carried over
    for schedule in optimizer.find_all("learning_rate.*"):
        _set(imported, "train.learning_rate", _learning_rate(schedule))
        _set(imported, "train.warmup_steps", _integer(schedule, "warmup_steps") or None)
        if schedule.name != "cosine_decay_learning_rate":
            imported.notices.append(f"{schedule.name} becomes a warm-up and a cosine decay from the same rate.")


def _learning_rate(schedule: Node) -> float | None:
    """Each kind of schedule has its own name for the rate."""
    for key in RATES:
        if rate := _number(schedule, key):
            return rate
    return None


def _spread(option: Node, low_key: str, high_key: str, defaults: tuple[float, float]) -> float:
    """A range of factors as one setting: how far it reaches from 1, on its wider side."""
    default_low, default_high = defaults
    low = _number(option, low_key) or default_low
    high = _number(option, high_key) or default_high
    widest = max(1 - low, high - 1)
    return round(min(widest, 0.9), 3)


def _import_augmentation(config: Node, imported: ImportResult) -> None:
    augment: dict[str, Any] = {"flip": False, "zoom": 0.0, "shift": 0.0, "rotation": 0.0, "contrast": 0.0}

    for option in config.find_all("train_config.data_augmentation_options.*"):
        if option.name == "random_horizontal_flip":
            augment["flip"] = True
        elif option.name == "random_adjust_contrast":
            augment["contrast"] = _spread(option, "min_delta", "max_delta", (0.8, 1.25))
        elif option.name == "random_image_scale":
            augment["zoom"] = _spread(option, "min_scale_ratio", "max_scale_ratio", (0.5, 2.0))
        elif option.name == "random_scale_crop_and_pad_to_square" or option.name.startswith(CROPS):
            augment["zoom"] = _spread(option, "scale_min", "scale_max", (0.5, 1.5))
            augment["shift"] = 0.2
            imported.notices.append(f"{option.name} is approximated by augment.zoom and augment.shift.")
        else:
            continue
        option.used = True
    imported.settings["augment"] = augment


def _import_data(config: Node, imported: ImportResult) -> None:
    label_map = config.take("train_input_reader.label_map_path")
    for other in config.find_all("eval_input_reader.label_map_path"):
        label_map = label_map or other.value
        other.used = other.value == label_map
    _set(imported, "data.format", "tfrecord")
    _set(imported, "data.label_map", label_map)
    for split in ("train", "eval"):
        paths = config.take_all(f"{split}_input_reader.tf_record_input_reader.input_path")
        _set(imported, f"data.{split}_records", paths)
    imported.notices.append("The paths under `data` are as the config gave them. Relative ones are looked for in DATA.")

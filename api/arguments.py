"""What the functions take. The commands get their defaults and their parsing of `--set` from here."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

from shardline.components.base.presets import teachers_settings
from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.core.settings.loading import load_settings, parse_assignments, with_more_data
from shardline.core.settings.schema import RetentionSettings, Settings
from shardline.pipelines.cluster.address import DEFAULT_REGION
from shardline.pipelines.cluster.server import Target
from shardline.store.root import DEFAULT_ROOT

if TYPE_CHECKING:
    from shardline.inference.model import Model

__all__ = ["DEFAULT_REGION", "DEFAULT_ROOT", "Target", "parse_assignments"]

Location = str | os.PathLike[str]
Locations = Location | Sequence[Location]
ModelLike: TypeAlias = "Location | Model"  # a RunResult is the path of its model
Overrides = Mapping[str, Any]
LabelFormat = Literal["coco", "yolo", "voc", "csv", "folders"]
ExportFormat = Literal["onnx", "openvino", "tflite"]
Quantization = Literal["float16", "int8"]

KEPT_BY_DEFAULT = RetentionSettings().versions
MAX_SHARDS = 99_999
MAX_PORT = 65_535


def model_location(model: ModelLike) -> str:
    return os.fspath(model) if isinstance(model, str | os.PathLike) else model.path


def listed(data: Locations) -> list[str]:
    if isinstance(data, str | os.PathLike):
        return [os.fspath(data)]
    if not data:
        raise bad_input("DATA", "the list is empty", "Give a folder or .zip of labelled images.")
    return [os.fspath(location) for location in data]


def with_preset(settings: Overrides | None, preset: str | None) -> dict[str, Any]:
    return {**(settings or {}), **({"preset": preset} if preset else {})}


def data_and_settings(
    data: Locations, config: Location | None, settings: Overrides | None
) -> tuple[list[str], Settings]:
    """Each DATA's absolute location, and settings that hold those after the first."""
    locations = [storage.absolute(location) for location in listed(data)]
    return locations, with_more_data(teachers_settings(load_settings(config, settings)), locations[1:])


def require_choice(flag: str, value: str | None, choices: Any) -> None:
    """`choices` is a Literal. None stands for the default."""
    if value is not None and value not in get_args(choices):
        raise bad_input(flag, f"there is no choice {value!r}", f"Choose one of {', '.join(get_args(choices))}.")


def require_between(flag: str, value: int | None, least: int, most: float = float("inf")) -> None:
    if value is not None and not least <= value <= most:
        fix = f"Give {least} or more." if value < least else f"Give {most:,} or less."
        raise bad_input(flag, f"{value} is out of range", fix)


def require_creatable(folder: str, flag: str) -> None:
    """Checked without creating it, so that a refused data set leaves nothing behind."""
    while not storage.is_folder(folder) and not storage.is_file(folder):
        folder = os.path.dirname(folder)
    if storage.is_file(folder):
        raise bad_input(folder, "this is a file, not a folder", f"Correct {flag}.")
    storage.require_writable(folder, f"Correct {flag}.")


def output_file(path: Location, flag: str) -> str:
    """The absolute location of a file that can be written."""
    location = storage.absolute(path)
    if storage.is_folder(location) or os.fspath(path).endswith("/"):
        raise bad_input(location, "this is a folder", f"Give {flag} a file name.")
    require_creatable(os.path.dirname(location), flag)
    return location


def output_page(path: Location, flag: str, what: str = "the report") -> str:
    location = output_file(path, flag)
    if not location.lower().endswith((".html", ".htm")):
        raise bad_input(location, f"{what} is a web page", f"Give {flag} a name that ends in .html.")
    return location

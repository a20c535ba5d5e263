"""What Shardline stores beside a SavedModel's graph, and how a path that a user types leads to one."""

from typing import Any

from shardline.core import storage
from shardline.core.data.label_map import format_label_map
from shardline.core.errors import bad_input
from shardline.core.storage.stored import Stored
from shardline.vision.models.spec import NetworkSpec

CARD = "assets.extra/shardline.json"


class ModelCard(Stored):
    spec: NetworkSpec
    settings: dict[str, Any]
    records: str = ""  # the keys of the artifacts that it was trained and scored on
    examples: str = ""
    thresholds: dict[int, float] = {}  # noqa: RUF012

    def attach(self, model: str) -> None:
        self.write(storage.join(model, CARD))
        label_map = format_label_map(self.spec.labels).encode()
        storage.write_bytes(storage.join(model, "assets.extra/label_map.pbtxt"), label_map)


def read_card(model: str) -> ModelCard:
    return ModelCard.read(storage.join(model, CARD))


def model_in(location: str) -> str | None:
    """The SavedModel that is `location`, or is in that artifact, or is the newest version in that serving folder."""
    versions = sorted((name for name in storage.children(location) if name.isdecimal()), key=int, reverse=True)
    for name in ["", "Format-Serving", *versions]:
        folder = storage.join(location, name)
        if storage.is_file(storage.join(folder, CARD)) and storage.is_file(storage.join(folder, "saved_model.pb")):
            return folder
    return None


def locate_model(typed: str) -> str:
    location = storage.absolute(typed)
    if model := model_in(location):
        return model
    cause = "there is no Shardline model here" if storage.is_folder(location) else "there is no such folder"
    raise bad_input(typed, cause, "Give the model folder that `shardline run` printed, or ROOT/serving/NAME.")


def find_saved_model(typed: str) -> str:
    """The model on this machine's disk."""
    return storage.local_copy(locate_model(typed))

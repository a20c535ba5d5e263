"""What Shardline stores beside a SavedModel's graph, and how a path that a user types leads to one."""

from collections.abc import Collection
from typing import Any

from pydantic import field_validator

from shardline.core import storage
from shardline.core.data.instances import Instances
from shardline.core.data.label_map import format_label_map
from shardline.core.errors import bad_input
from shardline.core.settings.schema import AugmentSettings, GateSettings, TrainSettings
from shardline.core.storage.stored import Stored
from shardline.models.backbones.dinov2 import shrunk_input
from shardline.models.recorded import require_intact
from shardline.models.spec import NetworkSpec

CARD = "assets.extra/shardline.json"
BYTES_SIGNATURE = "serving_default"  # takes `image_bytes`: N encoded images
PIXELS_SIGNATURE = "serving_pixels"  # takes `image`: uint8 RGB of shape N×H×W×3
# These two also give each image's "novelty" and "embedding". The first two do not, since TensorFlow Serving's answer
# changes its shape once a classifier has a second output.
WITH_NOVELTY = {BYTES_SIGNATURE: "serving_novelty", PIXELS_SIGNATURE: "serving_pixels_novelty"}
# A model is passed on, and other settings can hold paths, addresses and tokens.
PUBLIC_SETTINGS = {
    "data": {"classes"},
    "model": {"name", "image_size", "tiles"},
    "train": set(TrainSettings.model_fields) - {"tpu"},
    "augment": set(AugmentSettings.model_fields),
    "gate": set(GateSettings.model_fields),
}


class ModelCard(Stored):
    has_checksum = False  # its root has one for it, and the owner of a copy may change the thresholds

    spec: NetworkSpec
    settings: dict[str, Any]
    records: str = ""  # the keys of the artifacts that it was trained and scored on
    examples: str = ""
    thresholds: dict[int, float] = {}  # noqa: RUF012
    unfamiliar_above: float | None = None  # the novelty that few held-out images exceed
    class_counts: dict[int, int] = {}  # noqa: RUF012  # of the training boxes or images

    @field_validator("spec", mode="before")
    @classmethod
    def _say_what_an_earlier_backbone_sees(cls, spec: Any) -> Any:
        if isinstance(spec, dict) and spec.get("architecture") == "token-classifier" and "backbone_size" not in spec:
            return spec | {"backbone_size": [shrunk_input(side) for side in spec["image_size"]]}
        return spec

    @field_validator("settings")
    @classmethod
    def _keep_public_settings(cls, settings: dict[str, Any]) -> dict[str, Any]:
        """Also when a card is read, so that the export of an older model leaves the others out too."""
        kept = {"preset": settings["preset"]} if "preset" in settings else {}
        for section, names in PUBLIC_SETTINGS.items():
            if isinstance(values := settings.get(section), dict):
                kept[section] = {name: value for name, value in values.items() if name in names}
        return kept

    def is_unfamiliar(self, prediction: Instances) -> bool | None:
        """Whether the image is unlike the training data. None from a model that cannot tell."""
        if self.unfamiliar_above is None or prediction.appearance is None:
            return None
        return prediction.appearance.novelty > self.unfamiliar_above

    def attach(self, model: str) -> None:
        self.write(storage.join(model, CARD))
        label_map = format_label_map(self.spec.labels).encode()
        storage.write_bytes(storage.join(model, "assets.extra/label_map.pbtxt"), label_map)


def read_card(model: str) -> ModelCard:
    return ModelCard.read(storage.join(model, CARD))


def model_in(location: str, may_lack: Collection[str] = ()) -> str | None:
    """The SavedModel that is `location`, or is in that artifact, or is the newest version in that serving folder.

    Raises DamagedFile if it is not as its root has recorded, apart from lacking the files `may_lack`.
    """
    versions = sorted((name for name in storage.children(location) if name.isdecimal()), key=int, reverse=True)
    for name in ["", "Format-Serving", *versions]:
        folder = storage.join(location, name)
        has_graph = storage.is_file(storage.join(folder, "saved_model.pb"))
        may_be_arriving = name.isdecimal() and storage.is_remote(folder) and not has_graph
        if not may_be_arriving and storage.is_folder(folder):
            require_intact(folder, may_lack)
        if has_graph and storage.is_file(storage.join(folder, CARD)):
            return folder
    return None


def locate_model(typed: str, may_lack: Collection[str] = ()) -> str:
    location = storage.absolute(typed)
    if model := model_in(location, may_lack):
        return model
    cause = "there is no Shardline model here" if storage.is_folder(location) else "there is no such folder"
    raise bad_input(typed, cause, "Give the model folder that `shardline run` printed, or ROOT/serving/NAME.")


def find_saved_model(typed: str) -> str:
    """The model on this machine's disk."""
    return storage.local_copy(locate_model(typed))

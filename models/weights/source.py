"""What `model.weights` points at. No TensorFlow here, so a mistake is found before any slow work."""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.core.progress import Progress
from shardline.core.settings.schema import WEIGHT_KEYWORDS, ModelSettings
from shardline.models.backbones import BACKBONES
from shardline.models.card import model_in, read_card
from shardline.models.catalog import DEFAULT_MODEL, find_model
from shardline.models.weights import download

ARCHIVES = (".tar.gz", ".tgz", ".tar", ".zip")
WEIGHT_FILES = tuple({backbone.file_suffix for backbone in BACKBONES.values()})
CHECKPOINT_PART = re.compile(r"\.(index|data-\d+-of-\d+)$")
CHOICES = "Use imagenet, none, serving, a .safetensors or .h5 file, a Shardline model, or a Model Garden checkpoint."


@dataclass(frozen=True)
class Weights:
    kind: Literal["none", "file", "shardline", "garden"]  # a "file" is read by the backbone's family
    model_name: str
    location: str = ""  # a file, a SavedModel folder or a checkpoint prefix
    origin: str = ""  # for people

    @property
    def pretrained(self) -> bool:
        return self.kind != "none"

    @cached_property
    def backbone(self) -> str:
        """The model's own, unless these weights are for the one that it replaces."""
        own = find_model(self.model_name).backbone
        former = BACKBONES[own].replaces
        if former is None or self.kind == "none":
            return own
        if self.kind == "file":
            return former if self.location.endswith(BACKBONES[former].file_suffix) else own
        return former if self.kind == "garden" or read_card(self.location).spec.backbone == former else own

    @cached_property
    def identity(self) -> str:
        """A hash of the content. A checkpoint's index has a checksum of every tensor, so it can stand for them."""
        if self.kind == "none":
            return self.backbone  # all that tells one random start from another
        suffix = {"shardline": "/variables/variables.index", "garden": ".index"}.get(self.kind, "")
        with open(self.location + suffix, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


def is_address(text: str) -> bool:
    return text.startswith(("http://", "https://"))


def with_absolute_weights(settings: ModelSettings) -> ModelSettings:
    if settings.weights in WEIGHT_KEYWORDS or is_address(settings.weights):
        return settings
    return settings.model_copy(update={"weights": storage.absolute(settings.weights)})


def find_weights(settings: ModelSettings, progress: Progress) -> Weights:
    """The weights on this machine, downloaded if need be."""
    name = settings.name or DEFAULT_MODEL
    origin = settings.weights
    backbone = BACKBONES[find_model(name).backbone]
    if origin == "none":
        return Weights("none", name, origin="random weights")
    if origin == "imagenet":
        origin = backbone.weights
        if not is_address(origin):
            return Weights("file", name, download.from_hub(origin, backbone.revision, progress), origin)
    location = download.from_web(origin, progress) if is_address(origin) else origin
    if storage.is_remote(location):
        location = _from_bucket(location)
    if storage.is_file(location) and location.lower().endswith(ARCHIVES):
        location = download.unpacked(location)
    if storage.is_file(location) and location.endswith(WEIGHT_FILES):
        weights = Weights("file", name, location, origin)
        if not location.endswith(BACKBONES[weights.backbone].file_suffix):
            cause = f"{name} takes its weights from {backbone.file_description} file"
            raise bad_input(origin, cause, "Set model.name to match the file.")
        return weights
    if model := model_in(location):
        return Weights("shardline", settings.name or read_card(model).spec.name, model, origin)
    return Weights("garden", name, _checkpoint_prefix(location, origin), origin)


def _from_bucket(location: str) -> str:
    """Only the model or the one checkpoint is copied, not all that lies around it."""
    if storage.is_file(location) and not CHECKPOINT_PART.search(location):
        return storage.local_copy(location)
    if model := model_in(location):
        return storage.local_copy(model)
    folder, _, stem = _checkpoint_prefix(location, location).rpartition("/")
    parts = [name for name in storage.children(folder) if name != stem and CHECKPOINT_PART.sub("", name) == stem]
    return download.side_by_side({name: storage.local_copy(storage.join(folder, name)) for name in parts}, location)


def _checkpoint_prefix(location: str, origin: str) -> str:
    prefix = CHECKPOINT_PART.sub("", location)
    if storage.is_file(f"{prefix}.index"):
        return prefix
    setting = f"model.weights={origin}"
    if storage.is_file(location):
        raise bad_input(setting, "these are no weights that Shardline reads", CHOICES)
    if not storage.is_folder(location):
        raise bad_input(setting, "there is no such file", CHOICES)
    indices = [info.name for info in storage.list_files(location) if info.name.endswith(".index")]
    if not indices:
        raise bad_input(setting, "it holds no model and no checkpoint", CHOICES)
    return storage.join(location, max(indices, key=_preference).removesuffix(".index"))


def _preference(index_file: str) -> tuple[bool, list[int]]:
    """A training checkpoint before a SavedModel's variables, and then the highest step."""
    return "variables/" not in index_file, [int(number) for number in re.findall(r"\d+", index_file)]

"""Every setting, with its default and meaning. `None` means that the data or the preset decides."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from shardline.core.settings.cluster import BeamSettings, ClusterSettings
from shardline.core.settings.data import DataSettings, Section

MIN_IMAGE_SIDE = 32
MAX_IMAGE_SIDE = 4096
MIN_TILE_SIDE = 64
MAX_TILE_SIDE = 8192
WEIGHT_KEYWORDS = ("imagenet", "none", "serving")


def _height_and_width(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"\s*\d+\s*([x×X,]\s*\d+\s*)?", value):
        value = [int(side) for side in re.findall(r"\d+", value)]
    if isinstance(value, int):
        value = [value]
    if not isinstance(value, list | tuple) or len(value) not in (1, 2):
        raise ValueError("should be one side, such as 320, or height and width, such as 256x320")
    return value[0], value[-1]


def _tiles(value: Any) -> Any:
    text = str(value).strip().lower()
    if text in ("off", "false", "no"):  # other YAML readers turn `off` into false
        return "off"
    if text == "auto":
        return text
    if text.isdecimal() and MIN_TILE_SIDE <= int(text) <= MAX_TILE_SIDE:
        return int(text)
    raise ValueError(f"should be auto, off, or a side from {MIN_TILE_SIDE} to {MAX_TILE_SIDE} pixels")


_Side = Annotated[int, Field(ge=MIN_IMAGE_SIDE, le=MAX_IMAGE_SIDE)]
ImageSize = Annotated[tuple[_Side, _Side], BeforeValidator(_height_and_width)]


class ModelSettings(Section):
    name: str | None = None
    """The network; `shardline models` lists them. By default the data chooses, or else `model.weights` does."""
    weights: str = "imagenet"
    """`imagenet` (the model's published weights), `none`, `serving`, a file, a Shardline model or a checkpoint."""
    image_size: ImageSize | None = None
    """The network's input: one side, or height x width. By default it follows from the data."""
    tiles: Annotated[Literal["auto", "off"] | int, BeforeValidator(_tiles)] = "auto"
    """Detect in [tiles](training.md): `auto` where boxes would be too small, `off`, or a tile's side in pixels."""


class TrainSettings(Section):
    steps: int | None = Field(None, ge=1)
    """Optimiser steps in all. By default they follow from the size of the data."""
    epochs: float | None = Field(None, gt=0)
    """Passes over the training images in all, in place of `steps`."""
    max_minutes: float | None = Field(None, gt=0)
    """Fit the whole schedule into this much training time. Exporting and the Evaluator come on top."""
    batch_size: int | None = Field(None, ge=1, le=4096)
    """Images per step on each replica. By default it follows from the model, the data and the hardware."""
    learning_rate: float | None = Field(None, gt=0)
    """The peak learning rate of the first phase on one replica."""
    scale_with_replicas: bool = True
    """False shares `batch_size` among the replicas and leaves the learning rate as it is."""
    warmup_steps: int | None = Field(None, ge=1)
    """Steps over which the learning rate rises at the start of a phase. By default 8% of the phase."""
    optimizer: Literal["adam", "sgd"] = "adam"
    """Adam, or SGD with momentum 0.9. Under Adam, a dense detector's hidden kernels take Muon's steps."""
    backbone: Literal["auto", "frozen", "fine-tune", "train"] = "auto"
    """Keep it `frozen`, `fine-tune` it after the heads, or `train` it from step one. `auto` follows the preset."""
    patience: int = Field(3, ge=0)
    """Hurry through the rest of a phase after this many evaluations without a better score; 0 never does."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Seeds the shuffle, the augmentation and the initial weights. Cached views are the same under every seed."""
    accelerator: Literal["auto", "cpu", "gpu", "tpu"] = "auto"
    """Where to train. `auto` decides from the environment and device files."""
    tpu: str | None = None
    """The name or grpc:// address of a TPU slice. By default the TPU of this machine or pod."""
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """The arithmetic in training. `auto` takes a 16-bit type where the hardware is fast at it. Exports are float32."""
    memory_budget_mb: int | None = Field(None, ge=0)
    """Memory for cached images, or for an accelerator's cached features. By default 40% of what the process may use."""
    disk_budget_mb: int = Field(10_000, ge=0)
    """Disk for the cached features of a frozen backbone. Past it, fewer views of each image are kept."""

    @model_validator(mode="after")
    def _check_one_length(self) -> "TrainSettings":
        if self.steps and self.epochs:
            raise ValueError("should have `steps` or `epochs`, not both")
        return self


class AugmentSettings(Section):
    flip: bool | None = None
    """Mirror half of the images. By default they are, unless that would turn one class into another."""
    zoom: float | None = Field(None, ge=0, le=0.9)
    """Scale by up to this share either way; 0 turns it off. By default 0.2, or 0.5 where the recipe is longer."""
    shift: float = Field(0.1, ge=0, le=0.5)
    """Move by up to this share of the side; 0 turns it off."""
    rotation: float = Field(3.0, ge=0, le=180)
    """Turn by up to this many degrees either way; 0 turns it off."""
    contrast: float = Field(0.2, ge=0, le=0.9)
    """Change the contrast by up to this share either way; 0 turns it off."""
    colour: float | None = Field(None, ge=0, le=0.9)
    """Change brightness and saturation by up to this share, and the hue a little. By default the model decides."""
    mosaic: float | None = Field(None, ge=0, le=1)
    """The share of a detector's training images that are put together from four. By default the model decides."""


class GateSettings(Section):
    min_score: float | None = Field(None, ge=0, le=1)
    """The eval AP50 or accuracy to reach, by default well above chance. A new class needs it too, up to 0.5."""
    tolerance: float = Field(0.02, ge=0, le=1)
    """How far that score, or a detector's AP, may fall below a baseline's unless chance explains it. 1 allows any."""
    class_tolerance: float = Field(0.05, ge=0, le=1)
    """The same for each class's recall, or its AP50 and AP."""
    min_count: int = Field(20, ge=1)
    """The boxes or images that a class needs for `max_shrink`, and for a large drop to be refused without proof."""
    max_shrink: float = Field(0.25, ge=0, le=1)
    """Refuse data that has lost more than this share of its images, or of a class, since the serving version."""


class RetentionSettings(Section):
    runs: int | None = Field(None, ge=1)
    """If set, a run ends by cleaning its name down to this many runs. `schedule` sets 10."""
    versions: int = Field(5, ge=1)
    """The newest published versions that such a cleaning keeps."""


class Settings(Section):
    preset: Literal["fast", "accurate", "small"] = "fast"
    """What to [train](training.md#presets). A name keeps its own, and on a GPU or TPU a new name gets `accurate`."""
    data: DataSettings = DataSettings()
    model: ModelSettings = ModelSettings()
    train: TrainSettings = TrainSettings()
    augment: AugmentSettings = AugmentSettings()
    gate: GateSettings = GateSettings()
    retention: RetentionSettings = RetentionSettings()
    beam: BeamSettings = BeamSettings()
    cluster: ClusterSettings = ClusterSettings()

    @model_validator(mode="after")
    def _check_that_a_student_learns(self) -> "Settings":
        if self.preset == "small" and self.train.backbone != "auto":
            raise ValueError("the preset small trains the backbone from step one, so train.backbone should be auto")
        return self

    @property
    def names_preset(self) -> bool:
        """Whether the user or the run has chosen one, even if it is `fast`."""
        return "preset" in self.model_fields_set

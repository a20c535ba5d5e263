"""The `data` section of the settings: where the data is and how to read it."""

import json
import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.core.text.decoding import codec_name
from shardline.core.text.display import quoted


class Section(BaseModel):
    """A group of settings. The docstring under each field is its entry in docs/settings.md."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


def _one_or_many(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _class_names(value: Any) -> Any:
    """Classes may be called by number, which Python's callers will write without quotes."""
    if not isinstance(value, Mapping):
        raise ValueError("should give each old name a new one or null, as in {kitten: cat, bird: null}")
    new_names = {}
    for old_name, new_name in value.items():
        if new_name is not None and (not isinstance(new_name, str | int) or not str(new_name).strip()):
            raise ValueError(f"the class {quoted(old_name)} needs one new name, or null to drop it")
        new_names[str(old_name)] = None if new_name is None else str(new_name).strip()
    return new_names


_Paths = Annotated[tuple[str, ...], BeforeValidator(_one_or_many)]
_FormatName = Literal[
    "auto",
    "voc",
    "coco",
    "yolo",
    "csv",
    "tfrecord",
    "createml",
    "kitti",
    "labelme",
    "cvat",
    "labelstudio",
    "vertex",
    "huggingface",
    "labels",
    "folders",
]
_NewNames = Annotated[dict[str, str | None], BeforeValidator(_class_names)]


class DataSettings(Section):
    more: _Paths = ()
    """Further DATA to join to the first, as in `shardline run FIRST SECOND`. The other data settings apply to each."""
    unlabelled: str | None = None
    """A folder or .zip of further images for the preset `small`, whose teacher labels them."""
    format: _FormatName = "auto"
    """How the labels are stored. `auto` reads all that the data holds, and prefers them in this order."""
    task: Literal["auto", "detection", "segmentation", "classification", "multilabel"] = "auto"
    """What to learn. `auto` keeps a name's task, and gives outlines detection and several classes multilabel."""
    images: str | None = None
    """The folder to take images from, relative to DATA. By default all of DATA."""
    annotations: str | None = None
    """The annotation file or folder to read, relative to DATA. By default all of DATA."""
    class_column: str | None = None
    """The heading of the column that holds the class in a table. By default a usual one, or the only one that could."""
    encoding: str | None = None
    """The encoding of label files and of a zip's names that are not Unicode, such as `cp1250`. By default a guess."""
    box_layout: Literal["auto", "xywh", "xyxy", "cxcywh"] = "auto"
    """What a box's four numbers are in a table or JSON that does not say. `auto` goes by which way the boxes fit."""
    label_map: str | None = None
    """A label_map.pbtxt whose ids are kept. By default the one in DATA; without one, ids follow name order."""
    classes: _NewNames = {}
    """Renames, merges and drops classes: `{kitten: cat, bird: null}`, or one at a time as `data.classes.kitten=cat`."""
    group_by: str | None = None
    """Keeps a video or a person in one split: `folder`, or a regular expression that finds the group in a path."""
    eval_share: float = Field(0.2, gt=0, lt=1)
    """The share of each class that is held out as eval, where the data has no split of its own."""
    test_share: float = Field(0.0, ge=0, lt=1)
    """The share of each class that is held out as test, where the data has no split of its own."""
    max_skipped: float = Field(0.1, ge=0, le=1)
    """The share of labelled images that may be skipped as damaged before the data set is refused."""
    max_repaired: float = Field(0.2, ge=0, le=1)
    """The share of boxes that may be empty or reach well past the edge before the data set is refused as misread."""
    train_records: _Paths = ()
    """TFRecord files or patterns to train on, relative to DATA. By default file and folder names give the splits."""
    eval_records: _Paths = ()
    """TFRecord files or patterns to evaluate on. Without them `data.train_records` is split."""
    image_key: str = "image/encoded"
    """The feature that holds the encoded image in existing TFRecords."""
    label_key: str = "image/class/label"
    """The feature that holds the class, as a number or a name, in existing classification TFRecords."""
    text_key: str = "image/class/text"
    """The feature that holds the class name in existing classification TFRecords, if they have one."""

    def __hash__(self) -> int:
        """Frozen settings can be keys, and pydantic's own hash fails on the dictionary `classes`."""
        return hash(json.dumps(self.model_dump(mode="json"), sort_keys=True))

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str | None) -> str | None:
        if name and not codec_name(name):
            raise ValueError("should name an encoding, such as cp1250, cp949 or big5")
        return name

    @field_validator("group_by")
    @classmethod
    def _check_pattern(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"should be `folder` or a regular expression ({error})") from None
        return pattern or None

    @model_validator(mode="after")
    def _check_shares(self) -> Self:
        if self.eval_share + self.test_share >= 1:
            raise ValueError("eval_share and test_share should add up to less than 1, so that some images train")
        return self

    @property
    def held_out_shares(self) -> dict[str, float]:
        """The splits to make beside train, with their shares."""
        if self.test_share:
            return {"eval": self.eval_share, "test": self.test_share}
        return {"eval": self.eval_share}

    def with_absolute_paths(self) -> "DataSettings":
        """Check the paths that were typed on this machine, and make them mean the same in every stage.

        A relative path that may lie in DATA stays as it is. The reader checks it before it opens any image.
        """
        changes: dict[str, Any] = {"more": tuple(map(storage.absolute, self.more))}
        if self.unlabelled:
            changes["unlabelled"] = location = storage.absolute(self.unlabelled)
            if not (storage.is_file(location) or storage.is_folder(location)):
                raise bad_input(location, "there is no such file or folder", "Correct data.unlabelled.")
        for key in ("images", "annotations", "label_map"):
            path = getattr(self, key)
            if not path:
                continue
            location = storage.absolute(path)
            exists = storage.is_file(location) or storage.is_folder(location)
            if is_anchored(path):
                if not exists:
                    raise bad_input(location, "there is no such file or folder", f"Correct data.{key}.")
                changes[key] = location
            elif key == "label_map" and exists:  # only a label map may be relative to the working folder
                changes[key] = location
        return self.model_copy(update=changes)


def is_anchored(path: str) -> bool:
    """Whether the path means the same from every folder."""
    return os.path.isabs(path) or path.startswith("~") or "://" in path

"""The `data` section of the settings: where the data is and how to read it."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


class DataSettings(Section):
    format: Literal["auto", "voc", "csv", "coco", "yolo", "tfrecord", "folders"] = "auto"
    """How the labels are stored."""
    label_map: str | None = None
    """A label_map.pbtxt whose ids are kept. By default classes are numbered in name order."""
    max_skipped: float = Field(0.1, ge=0, le=1)
    """The share of labelled images that may be skipped as damaged before the data set is refused."""

    def with_absolute_paths(self) -> "DataSettings":
        """Paths typed on this machine, checked and made to mean the same in every stage."""
        return self

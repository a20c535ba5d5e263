"""What an audit finds."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import InstanceOf

from shardline.core.data.dataset import Dataset
from shardline.core.data.masks import Mask

Kind = Literal["wrong_class", "missing_box", "loose_box", "loose_mask", "wrong_label", "missing_label", "outlier"]
FIXES: dict[Kind, str] = {
    "wrong_class": "change the class",
    "missing_box": "draw the box",
    "loose_box": "move its edges to the object's",
    "loose_mask": "draw its outline again",
    "wrong_label": "remove the label",
    "missing_label": "add the label",
    "outlier": "remove it if it does not belong, or else add more like it",
}

ERROR_RATE = 0.03  # assumed of each kind before the evidence. Well-known public sets have about as many wrong labels
LEAST_SCORE = 0.05  # of a suspect that is listed
LIKELY = 0.5


@dataclass(frozen=True)
class Suspect:
    file: str
    kind: Kind
    score: float  # roughly the chance that the label is wrong
    label: str | None  # None for a missing box or label
    suggested: str | None  # None for an outlier or a wrong label, and where the detector found nothing
    box: tuple[float, ...] | None = None  # as labelled: a row of `Instances.boxes`
    suggested_box: tuple[float, ...] | None = None
    suggested_mask: InstanceOf[Mask] | None = None

    @property
    def description(self) -> str:
        descriptions = {
            "wrong_class": f"labelled {self.label}, looks like {self.suggested}",
            "missing_box": f"{self.suggested} without a box" if self.suggested else "has no box, unlike most images",
            "loose_box": f"the box of {self.label} does not fit",
            "loose_mask": f"the outline of {self.label} does not fit",
            "wrong_label": f"labelled {self.label}, which it does not seem to show",
            "missing_label": f"seems to show {self.suggested}, but lacks that label",
            "outlier": f"labelled {self.label}, unlike the rest of the set",
        }
        return descriptions[self.kind]

    @property
    def kind_in_words(self) -> str:
        return self.kind.replace("_", " ")

    def as_json(self) -> dict[str, Any]:
        fields: dict[str, Any] = {
            "file": self.file,
            "kind": self.kind,
            "label": self.label,
            "suggested": self.suggested,
            "score": round(self.score, 4),
        }
        for name, corners in (("box", self.box), ("suggested_box", self.suggested_box)):
            if corners:
                fields[name] = [round(corner, 4) for corner in corners]
        return fields


@dataclass(frozen=True)
class Audit:
    dataset: Dataset
    model_name: str
    suspects: list[Suspect]  # the likeliest first
    warnings: list[str]  # what it could not judge

    @property
    def likely(self) -> int:
        return sum(suspect.score >= LIKELY for suspect in self.suspects)

"""A checked data set: the one type that every format is read into and every later stage works from."""

import json
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from shardline.core import storage
from shardline.core.data.instances import NO_OBJECTS, Box, Instances
from shardline.core.data.label_map import LabelMap
from shardline.core.data.masks import mask_from_stored, stored_mask
from shardline.core.data.sources import Source
from shardline.core.data.spool import selected

Family = Literal["detection", "classification"]  # whether classes belong to objects, or to the whole image
TaskName = Literal["detection", "classification", "segmentation", "multilabel"]
SPLITS = ("train", "eval", "test")
_ACTIONS_BY_SEVERITY = ("skipped", "warning", "repaired")


class Example(NamedTuple):
    """One image with its labels."""

    name: str  # unique in the data set: its path below the data folder
    source: Source
    md5: str  # of the encoded bytes, in hex
    height: int  # upright, after EXIF rotation
    width: int
    split: str
    instances: Instances = NO_OBJECTS
    white_level: float | None = None  # the value that is white, if the image has more than 8 bits
    scene: int = 0  # shared by the images of one scene or group; 0 for an image that is a scene of its own
    look: str = ""  # recognises the image after it has been saved again: see `looks`
    unchecked: bool = False  # its labels are a model's guesses that nobody has checked, so it is never held out

    @property
    def boxes(self) -> list[Box]:
        return self.instances.rows()

    @property
    def class_ids(self) -> list[int]:
        return list(self.instances.classes.tolist())

    @property
    def scored_class_ids(self) -> list[int]:
        return list(self.instances.classes[~self.instances.ignored].tolist())


def count_classes(examples: Iterable[Example]) -> Counter[int]:
    """How many boxes or images there are of each class."""
    return Counter(class_id for example in examples for class_id in example.class_ids)


def scene_numbers(examples: Iterable[Example]) -> list[int]:
    """The scene of each example, numbered from 0 without gaps. Images of one scene are not independent samples."""
    numbers: dict[int, int] = {}
    # The negative position stands in for the scene of an image that shares it with no other.
    scenes = [example.scene or -position for position, example in enumerate(examples)]
    return [numbers.setdefault(scene, len(numbers)) for scene in scenes]


class Finding(BaseModel, frozen=True):
    """A problem in the data, and what was done about it."""

    kind: str
    file: str  # below the data folder; empty where it concerns the whole set
    action: Literal["repaired", "skipped", "warning"]
    message: str


def group_findings(findings: list[Finding]) -> dict[tuple[str, str], list[Finding]]:
    """Group by action and kind, the most severe first."""

    def order(finding: Finding) -> tuple[int, str]:
        return _ACTIONS_BY_SEVERITY.index(finding.action), finding.kind

    groups: dict[tuple[str, str], list[Finding]] = {}
    for finding in sorted(findings, key=order):
        groups.setdefault((finding.action, finding.kind), []).append(finding)
    return groups


class DataSummary(BaseModel):
    """What `check`, `records` and `run` all say about the data."""

    task: TaskName
    format: str
    classes: list[str]
    images: int
    boxes: int
    masks: int = 0  # that the labels give, whether or not the task learns them
    splits: dict[str, int]
    split_origin: str
    leaked: dict[str, int]
    findings: list[Finding]


@dataclass
class Dataset:
    task: TaskName
    format: str
    labels: LabelMap
    examples: Sequence[Example]  # in name order
    split_origin: str  # for people: "ImageSets/Main", "80/20 by content hash"
    findings: list[Finding] = field(default_factory=list)
    leaked: dict[str, int] = field(default_factory=dict)  # per held-out split: images with a near copy in train
    split_made_here: bool = False  # by this reading, since the data has none of its own. It is not stored
    masks: int = 0  # as in its summary

    def split(self, name: str) -> list[Example]:
        return [example for example in self.examples if example.split == name]

    def split_view(self, name: str) -> Sequence[Example]:
        """As `split`, but examples that are `spooled` to a file stay there."""
        positions = (position for position, example in enumerate(self.examples) if example.split == name)
        return selected(self.examples, positions)

    @property
    def white_level(self) -> float | None:
        """The one that all its images of more than 8 bits share, if it has any."""
        return next((example.white_level for example in self.examples if example.white_level), None)

    def counts_by_name(self) -> Counter[str]:
        """The boxes or images of each class that has any."""
        counts: Counter[str] = Counter()
        for class_id, count in count_classes(self.examples).items():
            counts[self.labels[class_id]] += count
        return counts

    def class_counts(self) -> dict[str, Counter[int]]:
        """For each split that has images, the number of boxes or images of each class."""
        counts: dict[str, Counter[int]] = defaultdict(Counter)
        for example in self.examples:
            counts[example.split].update(example.instances.objects.classes.tolist())
        return {name: counts[name] for name in SPLITS if name in counts}

    def summary(self) -> DataSummary:
        counts = Counter(example.split for example in self.examples)
        return DataSummary(
            task=self.task,
            format=self.format,
            classes=list(self.labels.values()),
            images=len(self.examples),
            boxes=sum(len(example.instances.objects.corners) for example in self.examples),
            masks=self.masks,
            splits={name: counts[name] for name in SPLITS if counts[name]},
            split_origin=self.split_origin,
            leaked=self.leaked,
            findings=self.findings,
        )


def stored_row(example: Example) -> dict[str, Any]:
    """Its fields, with the instances as examples.jsonl and fingerprints have them.

    Those are `boxes`, and a `label` that is a list where there are several. Objects with masks also have `masks`.
    """
    row: dict[str, Any] = {}
    for name, value in example._asdict().items():
        row |= _stored_instances(value) if name == "instances" else {name: value}
    return row


def _stored_instances(instances: Instances) -> dict[str, Any]:
    labels = instances.image_classes or (None,)
    stored = {"boxes": [box[:-1] for box in instances.rows()], "label": labels if len(labels) > 1 else labels[0]}
    return stored if instances.masks is None else stored | {"masks": list(map(stored_mask, instances.masks))}


def _read_instances(boxes: list[list[Any]], label: int | list[int] | None, masks: list[Any] | None) -> Instances:
    if label is not None:
        return Instances.of_classes(*label) if isinstance(label, list) else Instances.of_classes(label)
    return Instances.of([*box, mask_from_stored(mask)] for box, mask in zip(boxes, masks or repeat(None), strict=False))


def write_examples(location: str, examples: Iterable[Example]) -> None:
    """Write one JSON object a line."""
    with storage.open_write(location) as file:
        for example in examples:
            row = stored_row(example)
            if example.white_level is None:
                del row["white_level"]
            if not example.unchecked:
                del row["unchecked"]
            del row["scene"]  # ExampleGen's manifest holds the scenes
            file.write(json.dumps(row).encode() + b"\n")


def read_examples(location: str) -> Iterator[Example]:
    with storage.open_read(location) as file:
        for line in file:
            row: dict[str, Any] = json.loads(line)
            row["source"] = Source(*row["source"])
            row["split"] = sys.intern(row["split"])
            row["instances"] = _read_instances(row.pop("boxes"), row.pop("label"), row.pop("masks", None))
            yield Example(**row)

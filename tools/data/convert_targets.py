"""The formats that `convert` writes, and what becomes of the labels that one of them cannot hold."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial

from shardline.core.data.dataset import TaskName
from shardline.core.data.instances import Instances
from shardline.core.data.masks import RunLengths
from shardline.core.errors import bad_input
from shardline.core.text.display import counted, quoted
from shardline.dataset.annotations import Annotated, label_counts
from shardline.dataset.formats import voc
from shardline.dataset.formats.coco.writing import write as write_coco
from shardline.dataset.formats.common.format import Writer
from shardline.dataset.formats.folders import folder_name
from shardline.dataset.formats.tables import writing as table
from shardline.dataset.formats.yolo.writing import write as write_yolo
from shardline.tasks import TASKS

_WHOLE_PIXEL = 0.01  # a corner this near to a whole number was one before it became a share of a side


@dataclass(frozen=True)
class Target:
    writers: dict[TaskName, Writer]  # none where the images' folders are the labels
    image_folder: str = ""  # inside a split's folder
    spans_splits: bool = False  # its label files are written once for all splits, not in each split's folder
    holds_difficult: bool = True
    holds_crowd: bool = True
    holds_decimals: bool = True
    only_outlines: bool = False  # it has no bitmaps, and no plain box beside an outline

    @property
    def has_class_folders(self) -> bool:
        return not self.writers

    @property
    def task_with_masks(self) -> TaskName | None:
        return next((task for task in self.writers if TASKS[task].has_masks), None)

    def writer_for(self, task: TaskName) -> Writer | None:
        """Where it holds no masks, their boxes are written."""
        return self.writers.get(task) or (self.writers.get("detection") if TASKS[task].has_boxes else None)


TARGETS = {
    "coco": Target({"detection": write_coco, "segmentation": write_coco}),
    "yolo": Target(
        {"detection": write_yolo, "segmentation": write_yolo},
        image_folder="images",
        spans_splits=True,
        holds_difficult=False,
        holds_crowd=False,
        only_outlines=True,
    ),
    "voc": Target({"detection": partial(voc.write, one_based=True)}, holds_crowd=False, holds_decimals=False),
    "csv": Target(
        {"detection": table.write, "classification": table.write_classes, "multilabel": table.write_label_lists}
    ),
    "folders": Target({}),
}


@dataclass(frozen=True)
class Loss:
    """Something that the target cannot hold."""

    kind: str
    message: str


def drop_regions(images: list[Annotated]) -> list[Loss]:
    """Without its marks, a region to ignore would pass for an object."""
    count = 0
    for image in images:
        count += len(image.instances) - len(image.instances.objects)
        image.instances = image.instances.objects
    return [Loss("ignored_regions", f"{counted(count, 'region')} to ignore; left out")] if count else []


def fit_boxes(images: list[Annotated], target: Target) -> list[Loss]:
    """Change the boxes to what the target can hold."""
    boxes = [box for image in images for box in image.boxes]
    losses = []
    if not target.holds_difficult and (difficult := sum(box.difficult for box in boxes)):
        losses.append(Loss("difficult", f"the mark `difficult` on {counted(difficult, 'box')}; scores will count them"))
    if not target.holds_crowd and (crowds := sum(box.crowd for box in boxes)):
        outcome = "written as `difficult`" if target.holds_difficult else "each will count as one object"
        losses.append(Loss("crowd", f"the mark `iscrowd` on {counted(crowds, 'box')}; {outcome}"))
        for image in images:
            image.instances = replace(image.instances, difficult=image.instances.ignored)
    if not target.holds_decimals:
        rounded = sum(any(abs(corner - round(corner)) > _WHOLE_PIXEL for corner in box.xyxy) for box in boxes)
        if rounded:
            losses.append(Loss("decimals", f"the decimals of {counted(rounded, 'box')}; rounded to whole pixels"))
    return losses


def mask_losses(images: list[Annotated], masks: int, target: Target) -> list[Loss]:
    """`masks` is how many the data has."""
    if not target.task_with_masks:
        return [Loss("masks", f"{counted(masks, 'mask')}; --to coco or yolo keeps masks")] if masks else []
    if not target.only_outlines:
        return []
    columns = [column for image in images if (column := image.instances.masks) is not None]
    losses = []
    if bitmaps := sum(isinstance(mask, RunLengths) for column in columns for mask in column):
        losses.append(Loss("bitmaps", f"{counted(bitmaps, 'mask')} of single pixels; traced as outlines"))
    if bare := sum(mask is None for column in columns for mask in column):
        losses.append(
            Loss("bare_boxes", f"{counted(bare, 'plain box')} beside outlines; each is now a rectangular one")
        )
    return losses


def with_one_class(images: list[Annotated], data: str) -> tuple[list[Annotated], list[Loss]]:
    """The images whose labels are all of one class, with that class in place of any boxes."""
    boxes = sum(len(image.instances.corners) for image in images)
    losses = [Loss("boxes", counted(boxes, "box"))] if boxes else []
    kept = []
    for image in images:
        if len(labels := set(image.labels)) == 1:
            image.instances = Instances.of_classes(*labels)
            kept.append(image)
    if len(label_counts(kept)) < 2:
        lost = "boxes" if boxes else "several labels"
        cause = f"class folders cannot hold {lost}, and fewer than two classes have images that show nothing else"
        raise bad_input(data, cause, "Convert it to coco, yolo, voc or csv." if boxes else "Convert it to csv.")
    if left_out := len(images) - len(kept):
        losses.append(Loss("images", f"{counted(left_out, 'image')} with no class or several; left out"))
    return kept, losses


def fit_class_names(images: list[Annotated], data: str) -> list[Loss]:
    """Change the classes to names that a folder can have."""
    labels_by_folder = defaultdict(set)
    for image in images:
        [label] = image.labels
        image.instances = Instances.of_classes(folder_name(label))
        labels_by_folder[folder_name(label)].add(label)
    losses = []
    for folder, labels in sorted(labels_by_folder.items()):
        if len(labels) > 1:
            cause = f"the classes {' and '.join(map(quoted, sorted(labels)))} would share the folder {quoted(folder)}"
            raise bad_input(data, cause, "Rename one with data.classes.")
        if folder not in labels:
            losses.append(Loss("class_name", f"the class name {quoted(min(labels))}; written as {quoted(folder)}"))
    return losses

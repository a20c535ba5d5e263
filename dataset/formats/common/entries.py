"""From what a file says of each image to a reading, for formats that may hold boxes, classes or both."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Literal

from shardline.core.data.dataset import Family, TaskName
from shardline.core.data.instances import Box, Instances
from shardline.core.data.sources import Source
from shardline.core.text.display import counted, quoted
from shardline.dataset.annotations import Annotated, Findings, Reading, Unusable, unreadable
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.files.split_names import last_split, splits_of_files
from shardline.dataset.formats.common.format import Format
from shardline.dataset.formats.common.several_classes import is_multilabel, several_classes

ALL_ZEROS = "none"  # what data.classes calls a row of a one-hot table that has no 1
BRUSH_MASK = "brush mask"  # it states no box, and is slow to decode


@dataclass(slots=True)
class Entry:
    """What one file, or one place in it, says of one image."""

    reference: str  # the image, as the file calls it
    origin: str
    place: str = ""  # in the file, such as "line 3"; empty where the whole file is about this image
    boxes: list[Box] | None = None  # None where nobody has looked for objects, which differs from finding none
    classes: list[str] = field(default_factory=list)  # of the whole image
    is_one_text: bool = False  # its only class is a text that may yet list several
    no_class: Literal["zeros", "empty list", "blank"] | None = None  # how a table says that it has none
    other_shapes: list[str] = field(default_factory=list)  # the kind of each shape that gives no box, such as "point"
    size: tuple[float, float] | None = None
    units: Literal["pixels", "fractions"] = "pixels"
    split: str | None = None
    is_row: bool = False  # other entries of the file may add to it
    image: str | None = None  # where the reader has found it already
    source: Source | None = None  # of an image that is no file of its own
    fault: Unusable | None = None

    @contextmanager
    def keeping_faults(self) -> Iterator[None]:
        """A fault in this context costs only this image."""
        try:
            yield
        except Unusable as fault:
            self.fault = Unusable(fault.kind, self.located(str(fault)))

    def located(self, message: str) -> str:
        return f"{self.origin}, {self.place}: {message}" if self.place else message


def class_name(value: object, what: str) -> str:
    """A class as JSON or XML gives it: a name or a number."""
    if isinstance(value, bool) or not isinstance(value, str | int | float) or not str(value).strip():
        raise unreadable(f"{what} has no class")
    return value if isinstance(value, str) else str(value).removesuffix(".0")


def format_of_either_task(
    name: str,
    description: str,
    find: Callable[[DataFiles], list[str]],
    read_entries: Callable[[DataFiles, str, Findings], list[Entry]],
    read: Callable[[DataFiles, list[str], Findings], Reading],
) -> Format:
    """`read_entries` reads one of the files that `find` lists."""

    def find_for_task(files: DataFiles) -> list[str]:
        """With data.task=classification, files that hold only boxes leave the labels to the class folders."""
        names = find(files)
        if files.family != "classification":
            return names
        has_classes = any(entry.classes for name in names for entry in read_entries(files, name, Findings()))
        return names if has_classes else []

    return Format(name, description, ("detection", "classification"), find_for_task, read)


def reading_of(
    files: DataFiles,
    entries: list[Entry],
    findings: Findings,
    shared_files: Collection[str] = (),
    own_splits: str = "the split column",
    task: Family | None = None,
) -> Reading:
    """Find each entry's image and split, and account for whatever the task has no use for.

    `shared_files` each describe many images, and may be named after a split. An entry's own split outranks that, and
    `own_splits` says where the format has those.
    """
    splits = {name: split for name, split in splits_of_files(shared_files).items() if split}
    split_origin = own_splits if any(entry.split for entry in entries) else ", ".join(splits)
    for entry in entries:
        entry.split = entry.split or splits.get(entry.origin)

    settled = _settled_task(files, entries, task or files.family)
    if settled == "multilabel":
        _settle_blanks(entries, findings)
    images = []
    for image, parts in _by_image(files, entries, findings):
        try:
            annotated = _annotated(files, image, parts, settled, findings)
        except Unusable as fault:
            findings.skip_unusable(image if parts[0].place else parts[0].origin, fault, image)
            continue
        if annotated:
            images.append(annotated)
    if settled == "detection":
        _warn_of_unused_labels(entries, findings)
    return Reading(settled, images, split_origin)


def _settled_task(files: DataFiles, entries: list[Entry], family: Family | None) -> TaskName:
    """Detection wherever there are boxes."""
    only_classes = any(entry.classes for entry in entries) and not any(entry.boxes for entry in entries)
    if family == "detection" or not (family or only_classes):
        return "detection"
    classes = defaultdict(set)
    for entry in entries:
        if entry.classes or entry.no_class == "zeros":
            classes[entry.origin, entry.reference].update(entry.classes)
    return "multilabel" if is_multilabel(files, list(map(len, classes.values()))) else "classification"


def _settle_blanks(entries: list[Entry], findings: Findings) -> None:
    """A blank cell lists no class. Where most of a table's cells are blank, they are not filled in yet."""
    labelled = Counter(entry.origin for entry in entries if entry.classes)
    blanks = Counter(entry.origin for entry in entries if entry.no_class == "blank")
    for origin, count in blanks.items():
        if count <= labelled[origin]:
            findings.warn("background", origin, f"{counted(count, 'blank cell')} read as images that have no label")
        else:
            message = f"{counted(count, 'blank cell')} taken as not labelled yet; [] marks an image that has no label"
            findings.warn("background", origin, message)
    for entry in entries:
        if entry.no_class == "blank" and blanks[entry.origin] <= labelled[entry.origin]:
            entry.no_class = "empty list"


def _by_image(files: DataFiles, entries: list[Entry], findings: Findings) -> Iterator[tuple[str, list[Entry]]]:
    """The rows of one file about one image come together, and any other entry by itself."""
    references = defaultdict(list)
    for entry in entries:
        if not entry.image:
            references[entry.origin].append(entry.reference)
    found = {origin: files.index.find_all(wanted, origin) for origin, wanted in references.items()}

    rows = defaultdict(list)
    reported = set()
    for entry in entries:
        image = entry.image or found[entry.origin][entry.reference]
        if isinstance(image, str) and entry.is_row:
            rows[image, entry.origin].append(entry)
        elif isinstance(image, str):
            yield image, [entry]
        elif not entry.reference or (entry.origin, entry.reference) not in reported:
            reported.add((entry.origin, entry.reference))
            _report_missing(files, entry, image, findings)
    for (image, _), parts in rows.items():
        yield image, parts


def _report_missing(files: DataFiles, entry: Entry, cause: Unusable | None, findings: Findings) -> None:
    if not entry.reference:
        findings.skip_unusable(entry.origin, entry.fault or unreadable(entry.located("it names no image")))
    elif entry.boxes is not None or entry.classes or entry.fault or entry.no_class == "zeros":
        # Nothing is lost with an unlabelled image
        place = f"{entry.place}: " if entry.place else ""
        message = f"{place}there is no image {quoted(entry.reference)}"
        findings.skip_unusable(entry.origin, cause or files.missing_image(entry.reference, message))


def _annotated(
    files: DataFiles, image: str, parts: list[Entry], task: TaskName, findings: Findings
) -> Annotated | None:
    """None for an image that has no label for this task."""
    first = parts[0]
    for part in parts:
        if part.fault:
            raise part.fault
    annotated = Annotated(image, first.source or files.source(image), first.origin)
    annotated.split = last_split(image, {part.split for part in parts}, f"{first.origin} has it", findings)
    if task != "detection":
        classes = list(dict.fromkeys(label for part in parts for label in part.classes))
        annotated.instances = Instances.of_classes(*classes)
        if task == "classification":
            _require_one_class(classes, parts)
            return annotated if classes else None
        is_seen = any(part.no_class in ("zeros", "empty list") or part.boxes is not None for part in parts)
        return annotated if classes or is_seen else None

    boxes = [box for part in parts for box in part.boxes or []]
    annotated.masks = sum(box.mask is not None for box in boxes)
    annotated.instances = Instances.of(boxes) if files.keeps_masks else replace(Instances.of(boxes), masks=None)
    sizes = {part.size for part in parts if part.size}
    if len(sizes - {(0, 0)}) > 1:
        raise Unusable("wrong_size", f"{first.origin}, {first.place} and later rows give this image different sizes")
    annotated.size = max(sizes, default=None)
    annotated.units = first.units
    if first.other_shapes and not annotated.has_boxes:  # it shows objects, so it is no negative example
        shape = first.other_shapes[0]
        findings.leave_out("no_boxes", image, f"{first.origin} marks it only with a {shape}{_how_to_read(shape)}")
        findings.explained.add(image)
        return None
    return annotated if any(part.boxes is not None for part in parts) else None


def _how_to_read(shape: str) -> str:
    return "; data.task=segmentation reads those" if shape == BRUSH_MASK else ""


def _require_one_class(classes: list[str], parts: list[Entry]) -> None:
    # Zeros may stand for a class without a column, such as healthy, or for an image that is not labelled yet.
    if zeros := [part for part in parts if part.no_class == "zeros"]:
        setting = f"data.classes.{ALL_ZEROS}"
        cause = f"every class is zero; {setting}=NAME learns such rows as a class, and {setting}=null leaves them out"
        raise Unusable("no_class", zeros[0].located(f"{cause}; with data.task=multilabel they have no label"))
    if len(classes) > 1:
        fault = several_classes(classes)
        raise Unusable(fault.kind, parts[0].located(str(fault)))


def _warn_of_unused_labels(entries: list[Entry], findings: Findings) -> None:
    shapes = Counter(kind for entry in entries for kind in entry.other_shapes)
    for kind, count in sorted(shapes.items()):
        origin = next(entry.origin for entry in entries if kind in entry.other_shapes)
        message = f"{counted(count, kind)} left out in all, since such a shape is no box"
        findings.warn("unused_shapes", origin, message + _how_to_read(kind))
    if classified := [entry for entry in entries if entry.classes]:
        message = f"{counted(len(classified), 'image')} with a class besides; data.task=classification learns those"
        findings.warn("unused_image_classes", classified[0].origin, message)

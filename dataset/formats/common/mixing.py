"""Read every format that a data set holds, and give each image the labels of the first that describes it."""

import posixpath
from collections import Counter
from dataclasses import dataclass, field

from shardline.core.errors import InputError, bad_input
from shardline.core.text.display import counted, quoted
from shardline.dataset.annotations import Annotated, Findings, Reading, label_counts
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.files.image_folders import series_of
from shardline.dataset.formats import folders
from shardline.dataset.formats.common.choice import FoundFormat, detect_formats
from shardline.dataset.formats.common.format import Format
from shardline.dataset.formats.common.prelabel_marks import FORMATS_WITH_OWN_MARK, apply_marks
from shardline.tasks import TASKS

_ROUNDING_PIXELS = 2.0  # by which a box may move when a tool converts it


@dataclass
class FoundLabels:
    reading: Reading  # of all formats together
    format: Format  # the first
    files: set[str]  # that any format found, or that gave splits or class names
    added: Counter[str] = field(default_factory=Counter)  # how many images each later format gave
    stated_splits: dict[str, str] = field(default_factory=dict)  # by image: the first split that any reader gave it
    stated_splits_origin: str = ""

    @property
    def name(self) -> str:
        return "+".join([self.format.name, *self.added])


def read_labels(files: DataFiles, findings: Findings) -> FoundLabels:
    found_formats = detect_formats(files)
    if files.keeps_masks and len(found_formats) > 1:
        found_formats.sort(key=lambda found: not _gives_masks(files, found))
    first, *others = found_formats
    own_findings = Findings()
    reading = _read(files, first, own_findings)
    if others and reading.images and all(image.unchecked for image in reading.images):
        # People's labels lead, with their splits and class ids, and a fault in them is an error.
        first, *others = *others, first
        reading = _read(files, first, findings)
    else:
        findings.adopt(own_findings, settled=())
    label_files = {name for found in (first, *others) for name in found.names}
    labels = FoundLabels(reading, first.format, label_files)
    if others:
        _keep_splits(labels, reading)
        if reading.task != "detection":  # the other formats are read for the same task
            files.names_one_class = TASKS[reading.task].names_one_class
    for other in others:
        if not first.format.embeds_images and not other.format.embeds_images:
            _add_format(files, labels, other, findings)
    _add_backgrounds(reading, findings)
    _note_formats(labels, others, findings)
    if reading.task == "detection" and files.settings.task == "auto" and not first.format.embeds_images:
        _note_class_folders(files, reading, findings)
    return labels


def _gives_masks(files: DataFiles, found: FoundFormat) -> bool:
    try:
        return any(image.masks for image in found.format.read(files, found.names, Findings()).images)
    except InputError:
        return False


def _read(files: DataFiles, found: FoundFormat, findings: Findings) -> Reading:
    reading = found.format.read(files, found.names, findings)
    if found.format.name not in FORMATS_WITH_OWN_MARK:
        apply_marks(files, reading.images, findings)
    return reading


def _keep_splits(labels: FoundLabels, reading: Reading) -> None:
    for image in reading.images:
        if image.split:
            labels.stated_splits.setdefault(image.name, image.split)
            labels.stated_splits_origin = reading.split_origin


def _add_format(files: DataFiles, labels: FoundLabels, other: FoundFormat, findings: Findings) -> None:
    """Take the images that only this format describes, and compare the rest."""
    reading = labels.reading
    described = {image.name: image for image in reading.images if not image.unchecked}
    guessed = {image.name for image in reading.images if image.unchecked}
    settled = described.keys() | findings.explained
    own_findings = Findings()
    try:
        second = _read(files, other, own_findings)
    except InputError as error:
        if any(name not in settled and name not in files.masks for name in files.images):
            cause = str(error).replace(files.folder + "/", "")
            findings.warn("unread_labels", other.names[0], f"may label more images, but cannot be read: {cause}")
        return
    _keep_splits(labels, second)
    if second.task != reading.task:
        if second.task == "detection":
            message = f"holds boxes, which data.format={other.format.name} would read in place of the classes"
            findings.warn("either_task", other.names[0], message)
        return

    new_images = []
    for image in second.images:
        if image.unchecked and (image.name in described or image.name in guessed):
            continue
        if image.name in described:
            _compare(described[image.name], image, findings)
        elif image.name not in settled:
            new_images.append(image)
    has_new_faults = not (own_findings.explained - settled).isdisjoint(files.images)
    if not new_images and not has_new_faults:
        return
    _refuse_numbers_among_names(files, reading.images, new_images)
    for image in new_images:
        image.split = None  # `find_own_splits` weighs the splits of all formats
    findings.adopt(own_findings, settled)
    reading.images += new_images  # a person's labels then stand beside pre-labels, which give way to them
    reading.backgrounds += second.backgrounds
    labels.added[other.format.name] = len(new_images)


def _are_numbers(names: set[str]) -> bool:
    return all(name.isdigit() for name in names)


def _refuse_numbers_among_names(files: DataFiles, images: list[Annotated], new_images: list[Annotated]) -> None:
    """Class 0 of one format is probably the cat of the other, but nothing says so."""
    for numbered, named in ((images, new_images), (new_images, images)):
        numbers = set(label_counts(numbered))
        names = set(label_counts(named))
        if numbers and names and _are_numbers(numbers) and not any(map(str.isdigit, names)):
            if numbers <= files.settings.classes.keys():
                return
            cause = f"its classes are numbers, while {named[0].origin} and others name theirs, as {quoted(min(names))}"
            fix = "Name the numbers in a classes.txt (YOLO) or in data.classes, or choose one format with data.format."
            raise bad_input(files.where(numbered[0].origin), cause, fix)


def _compare(used: Annotated, other: Annotated, findings: Findings) -> None:
    if not _same_classes(used, other) or not _same_corners(used, other):
        message = f"{other.origin} labels it differently from {used.origin}, which is used; data.format chooses"
        findings.warn("conflicting_annotations", used.name, message)


def _same_classes(first: Annotated, second: Annotated) -> bool:
    names = set(first.labels)
    other_names = set(second.labels)
    if _are_numbers(names) != _are_numbers(other_names):
        return True  # they cannot be compared
    return {name.strip().casefold() for name in names} == {name.strip().casefold() for name in other_names}


def _same_corners(first: Annotated, second: Annotated) -> bool:
    size = first.known_size or second.known_size
    edges = _sorted_edges(first, size)
    other_edges = _sorted_edges(second, size)
    if len(edges) != len(other_edges):
        return False
    if not size and (first.units, second.units) != ("pixels", "pixels"):
        return True  # they cannot be compared
    return all(abs(edge - other_edge) <= _ROUNDING_PIXELS for edge, other_edge in zip(edges, other_edges, strict=True))


def _sorted_edges(image: Annotated, size: tuple[float, float] | None) -> list[float]:
    """All x and then all y in pixels, in an order that does not depend on the order of the boxes."""
    width, height = size if size and image.units != "pixels" else (1.0, 1.0)
    boxes = set(image.boxes)
    xs = sorted(x * width for box in boxes for x in (box.xmin, box.xmax))
    ys = sorted(y * height for box in boxes for y in (box.ymin, box.ymax))
    return xs + ys


def _add_backgrounds(reading: Reading, findings: Findings) -> None:
    """Among pre-labels, an image without a label file is one in which the model found nothing."""
    settled = {image.name for image in reading.images} | findings.explained
    unfinished = {posixpath.dirname(image.name) for image in reading.images if image.unchecked}
    for image in reading.backgrounds:
        if image.name not in settled and posixpath.dirname(image.name) not in unfinished:
            message = f"has no label file, which beside {image.origin} marks a negative example; kept as one"
            findings.warn("background", image.name, message)
            reading.images.append(image)


def _note_formats(labels: FoundLabels, others: list[FoundFormat], findings: Findings) -> None:
    for name, count in labels.added.items():
        message = f"{counted(count, 'image')} that {labels.format.name} does not describe read as {name}"
        findings.warn("several_formats", "", message)
    if unused := [other.format.name for other in others if other.format.name not in labels.added]:
        message = f"read as {labels.name}; it also holds {' and '.join(unused)}, which data.format would choose"
        findings.warn("several_formats", "", message)


def _note_class_folders(files: DataFiles, reading: Reading, findings: Findings) -> None:
    """Boxes win, but the user may have come for the folders. Numbered ones, such as seq1 and seq2, are no classes."""
    image_folders = {posixpath.dirname(image.name) for image in reading.images}
    if len(image_folders) < 2:
        return
    class_of_folder = folders.class_of_folders(files)
    classes = sorted({class_of_folder[folder] for folder in image_folders if folder in class_of_folder})
    series = {series_of(label) for label in classes}
    is_series = len(series) == 1 and "" not in series and not label_counts(reading.images).keys() >= set(classes)
    if len(classes) > 1 and not is_series:
        message = (
            f"read as detection, but folders such as {quoted(classes[0])} and {quoted(classes[1])} could be classes; "
            "set data.task=classification to learn those, or data.task=detection to confirm"
        )
        findings.warn("either_task", "", message)

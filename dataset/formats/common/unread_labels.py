"""Any two folders look like classes. Labels that were not understood show that they probably are not."""

import posixpath
import re
from collections import Counter, defaultdict

from shardline.core.errors import bad_input
from shardline.core.images import IMAGE_SUFFIXES
from shardline.core.text.display import counted, quoted
from shardline.dataset.files.data_files import PROSE_NAME, DataFiles
from shardline.dataset.files.image_index import stem_of
from shardline.dataset.files.split_names import split_named
from shardline.dataset.formats.folders import masks_beside_classes
from shardline.dataset.formats.tables.cells import TABLE_SUFFIXES
from shardline.dataset.formats.tables.label_columns import possible_class_headings

_NESTED_TEXTS = (".json", ".jsonl", ".ndjson", ".geojson", ".odgt", ".xml", ".yaml", ".yml")
_TEXTS = (*TABLE_SUFFIXES, *_NESTED_TEXTS, ".txt", ".lst", ".list", ".idl")
_BINARY_TABLES = (".xlsx", ".xls", ".ods", ".mat", ".parquet", ".feather")
_SIDECARS = (*_TEXTS, ".mat", ".npy", ".npz", ".pts", ".ann", ".label", ".pkl")
_CELL_ENDS = re.compile(r"[,;\t|\"'<>=\[\]{}\n]|: ")
_NUMBERS_ONLY = re.compile(r"[-+\d.eE\s,;]+")
_SHAPE_KEY = re.compile(r"(?i)[\"<](b(nd)?box|bounding_?box(es)?|x_?min|points|polygons?|shapes|regions)[\">]")
_RENDITIONS = re.compile(r"(?i)depth(_?maps?)?|thumb(nail)?s|previews?|overlays?|visuali[sz]ations?")
_FOUR_NUMBERS = re.compile(r"(?<![\w.])(-?[\d.]+[ \t,;]+){3}-?[\d.]+(?!\w)")
_HEAD = 65_536
_MOST_HEADINGS = 12
_OR_FOLDERS = "If the folders really are the classes, add --set data.task=classification."
_FIX = f"Export the labels in a format that Shardline reads. {_OR_FOLDERS}"


def refuse_unread_labels(files: DataFiles, images: list[str]) -> None:
    """Refuse to take the folders of `images` as classes if masks, label files or tables describe the images."""
    if masks := masks_beside_classes(files):
        cause = f"no labels were found, only {counted(len(masks), 'segmentation mask')} like this, which are not read"
        raise bad_input(files.where(min(masks)), cause, _FIX)

    if rendition := _rendition(images):
        cause = "no labels were found; this folder holds other versions of the images, under the same names"
        raise bad_input(files.where(rendition), cause, _FIX)

    others = [name for name in files.ending_in(*_SIDECARS, *_BINARY_TABLES) if not PROSE_NAME.search(name)]
    if sidecars := _sidecars(files, others, len(images)):
        cause = f"there are {len(sidecars):,} files like this for single images, in no known layout"
        raise bad_input(files.where(sidecars[0]), cause, _FIX)
    folders = {posixpath.dirname(image) for image in files.images}
    folder_names = {part.casefold() for folder in folders for part in folder.split("/")}
    for name in others:
        if name.lower().endswith(_BINARY_TABLES) or _describes_images(files, name, len(images), folder_names):
            refuse_undecided_table(files, [name], _OR_FOLDERS)
            raise bad_input(files.where(name), "this seems to hold labels, but in no known layout", _FIX)


def refuse_undecided_table(files: DataFiles, names: list[str] | None = None, other_fix: str = "") -> None:
    """Refuse a table of facts about each image, in which the user has to say which is the class."""
    for name in names or files.annotations(*TABLE_SUFFIXES):
        if name.lower().endswith(TABLE_SUFFIXES) and (headings := possible_class_headings(files, files.head(name))):
            chosen = files.settings.class_column
            cause = f"it has no classes in a column {quoted(chosen)}" if chosen else "no column is clearly the class"
            listed = ", ".join(map(quoted, headings[:_MOST_HEADINGS]))
            flags = ", or read all columns of 0 and 1 with data.task=multilabel" if len(headings) > 2 else ""
            fix = f"Choose among {listed} with --set data.class_column=HEADING{flags}. {other_fix}"
            raise bad_input(files.where(name), f"no labels were found, since {cause}", fix.strip())


def seems_to_label(files: DataFiles, name: str, stems: set[str], classes: set[str] | None) -> bool:
    """Whether a file gives images with these stems boxes, or else one of `classes`, which are in lower case."""
    if not name.lower().endswith(_TEXTS) or PROSE_NAME.search(name):
        return False
    text = files.head(name, _HEAD)
    rows = [_images_and_rest(files, line) for line in text.split("\n")]
    mentioned = {stem_of(reference) for references, _ in rows for reference in references}
    if len(mentioned & stems) <= max(len(mentioned) / 2, 1):
        return False
    if classes is None:
        return bool(_SHAPE_KEY.search(text))
    return len(classes.intersection(cell.casefold() for _, cells in rows for cell in cells)) > 1


def holds_shapes(files: DataFiles, name: str) -> bool:
    """Whether one image's own file seems to hold boxes, rather than a caption or a camera's settings."""
    text = files.head(name)
    return bool(_SHAPE_KEY.search(text) or (not name.lower().endswith(_NESTED_TEXTS) and _FOUR_NUMBERS.search(text)))


def _rendition(images: list[str]) -> str | None:
    """A folder such as depth or thumbnails, whose images are named after those of another."""
    suspects = {name for name in images if _RENDITIONS.fullmatch(posixpath.basename(posixpath.dirname(name)))}
    if not suspects:
        return None
    other_stems = {stem_of(name) for name in images if name not in suspects}
    return posixpath.dirname(min(suspects)) if other_stems.issuperset(map(stem_of, suspects)) else None


def _sidecars(files: DataFiles, names: list[str], image_count: int) -> list[str]:
    """Files named after images, or so many of one kind that each image has its own, such as gt_7.txt."""
    namesakes = [name for name in names if files.index.has_namesake(name)]
    if len(namesakes) >= max(2, image_count / 20):
        return namesakes
    folder_count = len({posixpath.dirname(name) for name in files.images})
    for suffix, count in Counter(name.rpartition(".")[2] for name in names).items():
        if count >= image_count / 2 and count > 2 * folder_count + 2:
            return [name for name in names if name.endswith("." + suffix)]
    return []


def _describes_images(files: DataFiles, name: str, image_count: int, folder_names: set[str]) -> bool:
    """Whether a text says more about the images than their folders and splits."""
    if not name.lower().endswith(_TEXTS):
        return False
    text = files.head(name, _HEAD)
    lines = [line for line in text.split("\n") if line.strip()]
    if files.sizes[name] > _HEAD and len(lines) > 1:
        lines.pop()  # it is cut off
    rows = [_images_and_rest(files, line) for line in lines]
    mentioned = {stem_of(reference) for references, _ in rows for reference in references}
    if len(mentioned) < 2:
        # A table may call the images by bare numbers. One with a row for each class is too short for that.
        is_long = len(lines) > 2 * len(folder_names) + 1 and len(lines) >= min(image_count / 2, 500)
        is_table = name.lower().endswith(TABLE_SUFFIXES) or all(map(_NUMBERS_ONLY.fullmatch, lines[1:]))
        return (is_table and is_long) or len(_SHAPE_KEY.findall(text)) > 1
    if name.lower().endswith(_NESTED_TEXTS):
        rest = [cell for _, cells in rows for cell in cells if cell.casefold() not in folder_names]
        return len(rest) > len(mentioned) / 2
    return not _only_lists_images(files, name, rows)


def _images_and_rest(files: DataFiles, line: str) -> tuple[list[str], list[str]]:
    """The images that a line names, and its other cells apart from names of splits."""
    references = []
    rest = []
    for cell in filter(None, map(str.strip, _CELL_ENDS.split(line))):
        for word in _words(files, cell):
            if _names_an_image(files, word):
                references.append(word)
            elif not split_named(word, strict=True):
                rest.append(word)
    return references, rest


def _words(files: DataFiles, cell: str) -> list[str]:
    """Spaces divide a cell, except those in an image's name."""
    words = cell.split()
    for length in range(min(len(words), 8), 1, -1):
        start = " ".join(words[:length])
        if _names_an_image(files, start):
            return [start, *words[length:]]
    return words


def _names_an_image(files: DataFiles, word: str) -> bool:
    could_be_a_number = word.isdigit() or len(word) < 3
    return (word.lower().endswith(IMAGE_SUFFIXES) or not could_be_a_number) and files.index.has(word)


def _only_lists_images(files: DataFiles, name: str, rows: list[tuple[list[str], list[str]]]) -> bool:
    """Whether each line names an image, and the rest of it is the same for all images of one folder."""
    listing = [(references[0], tuple(rest)) for references, rest in rows if references]
    if len(rows) - len(listing) > 1 + len(rows) / 10:  # a heading and a few deleted images are fine
        return False
    found = files.index.find_all((reference for reference, _ in listing), name)
    rests_by_folder = defaultdict(set)
    for reference, rest in listing:
        if isinstance(image := found[reference], str):
            rests_by_folder[posixpath.dirname(image)].add(rest)
    return all(len(rests) == 1 for rests in rests_by_folder.values())

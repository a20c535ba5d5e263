"""YOLO: a text file for each image, with class names in data.yaml, classes.txt or a .names file."""

import posixpath
import re
from collections import Counter, defaultdict

from shardline.core.data.instances import Box, Instances
from shardline.core.text.decoding import decode
from shardline.core.text.display import counted
from shardline.dataset.annotations import Annotated, Findings, Reading, Unusable, unreadable
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.files.image_index import stem_of, without_suffix
from shardline.dataset.formats.common.format import Format
from shardline.dataset.formats.yolo.joined_rows import separate_boxes
from shardline.dataset.formats.yolo.names import NAMES_FILE, Names, class_names, is_names_source, names_sources
from shardline.dataset.formats.yolo.rows import Convention, Row, decide_convention, parse_rows
from shardline.dataset.formats.yolo.splits import apply_config
from shardline.dataset.formats.yolo.writing import write

_ROW = re.compile(r"(?m)^[ \t]*\d+(\.0*)?([ \t;,]+[-+\d.][-+\d.eE]*(,\d+)?){4}")
_HEAD = 2048


def find(files: DataFiles) -> list[str]:
    chosen = files.annotation_scope
    if chosen in files.sizes and is_names_source(files, chosen):  # the labels lie around it
        return [name for name in files.ending_in(".txt") if _is_paired(files, name)]
    texts = files.annotations(".txt")
    if not any(_is_paired(files, name) and _ROW.search(files.head(name, _HEAD)) for name in texts):
        return []
    return [name for name in texts if _is_paired(files, name) or _starts_with_row(files, name)]


def _is_paired(files: DataFiles, name: str) -> bool:
    """An image may be called labels.jpg, and then only the content tells what labels.txt is."""
    if not files.index.has_namesake(name):
        return False
    return not NAMES_FILE.search(name) or not files.sizes[name] or _starts_with_row(files, name)


def _starts_with_row(files: DataFiles, name: str) -> bool:
    return bool(_ROW.match(files.head(name, _HEAD).lstrip()))


def read(files: DataFiles, names: list[str], findings: Findings) -> Reading:
    sources = names_sources(files, names, findings)
    configs = {name: config for name, config in sources.items() if config is not None}
    parsed = _parse_files(files, names, findings)
    has_keypoints = any("kpt_shape" in config for config in configs.values())
    if not has_keypoints:
        separate_boxes(files, [rows for _, rows in parsed], findings)
    all_rows = [row for _, rows in parsed for row in rows]
    used = {int(row.class_id) for row in all_rows if row.class_id.is_integer()}
    classes = class_names(files, sources, used, findings)
    convention = decide_convention(all_rows, has_keypoints, findings)
    del all_rows

    images = []
    for image, rows in parsed:
        try:
            image.instances = Instances.of(_box(row, classes, convention, files.keeps_masks) for row in rows)
            image.masks = len(rows) - sum(map(convention.is_centred, rows))
            image.layout = "xyxy" if image.masks else "cxcywh"
            images.append(image)
        except Unusable as fault:
            findings.skip_unusable(image.origin, fault, image.name)
        rows.clear()  # so that the boxes are never in memory twice

    reading = Reading("detection", images)
    if configs:
        reading.backgrounds = _backgrounds(files, names, images, min(configs), findings)
    for name, config in configs.items():
        if apply_config(files, name, config, images + reading.backgrounds, findings):
            reading.split_origin = name
            break
    return reading


def _parse_files(files: DataFiles, names: list[str], findings: Findings) -> list[tuple[Annotated, list[Row]]]:
    parsed = []
    for name in names:
        image = None
        try:
            image = files.index.beside(name)
            if not image:
                raise files.missing_image(without_suffix(name), "there is no image with this annotation's name")
            rows = parse_rows(name, decode(files.read(name)).text)
            parsed.append((Annotated(image, files.source(image), name, units="fractions"), rows))
        except Unusable as fault:
            findings.skip_unusable(name, fault, image)
    return parsed


def _box(row: Row, classes: Names, convention: Convention, with_mask: bool) -> Box:
    class_id = row.class_id
    if not class_id.is_integer() or class_id < 0 or (classes and class_id not in classes):
        raise unreadable(f"line {row.line} has class {class_id:g}, which has no name")
    return convention.box(row, classes[int(class_id)] if classes else str(int(class_id)), with_mask)


def _backgrounds(
    files: DataFiles, names: list[str], images: list[Annotated], config: str, findings: Findings
) -> list[Annotated]:
    """For Ultralytics, an image without a label file shows no object. Where most have none, they are not done yet."""
    labelled = {image.name for image in images} | findings.explained | files.masks
    in_doubt = {stem_of(without_suffix(name)) for name in set(names) - {image.origin for image in images}}
    labelled_in_folder = Counter(posixpath.dirname(image.name) for image in images)
    by_folder = defaultdict(list)
    for name in files.images:
        folder = posixpath.dirname(name)
        if name not in labelled and stem_of(name) not in in_doubt and labelled_in_folder[folder]:
            by_folder[folder].append(name)

    backgrounds = []
    for folder, unlabelled in by_folder.items():
        if len(unlabelled) <= labelled_in_folder[folder]:
            backgrounds += [Annotated(name, files.source(name), config, units="fractions") for name in unlabelled]
        else:
            message = f"{counted(len(unlabelled), 'image')} without a label file are too many to take for backgrounds"
            findings.warn("background", folder, f"{message}; an empty file makes one a negative example")
    return backgrounds


FORMAT = Format(name="yolo", description="YOLO text files", tasks=("detection",), find=find, read=read, write=write)

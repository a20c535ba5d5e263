"""YOLO: a text file for each image, with class names in data.yaml, classes.txt or a .names file."""

import posixpath
import re
from collections import defaultdict
from typing import Any

from shardline.core.errors import bad_input
from shardline.core.text.decoding import decode
from shardline.core.text.display import quoted
from shardline.core.text.yaml_text import YamlFault, parse_yaml
from shardline.dataset import limits
from shardline.dataset.annotations import Annotated, Findings, RawBox, Reading, Unusable, number, unreadable
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.files.split_lists import apply_lists, listed_images
from shardline.dataset.files.split_names import split_named
from shardline.dataset.formats.common.format import Format

_ROW = re.compile(r"(?m)^\s*\d+(\.0*)?([ \t,;]+[-+\d.,eE]+){4}")
_NAMES_FILE = re.compile(r"(?i)(^|/)(_?classes|labels|class_?names)\.txt$|\.(names|labels)$")
_FAR_OUTSIDE = 2.0  # no share of a side is this large; the file is in pixels

_Names = dict[int, str]


def find(files: DataFiles) -> list[str]:
    texts = [name for name in files.annotations(".txt") if not _NAMES_FILE.search(name)]
    paired = [name for name in texts if files.index.has_namesake(name)]
    if any(_ROW.search(files.head(name)) for name in paired):
        return [name for name in texts if files.index.has_namesake(name) or _ROW.match(files.head(name))]
    chosen = files.annotation_scope
    if chosen in files.sizes and _is_names_source(files, chosen):
        return _all_label_files(files)
    return []


def _all_label_files(files: DataFiles) -> list[str]:
    """With data.yaml given as the annotation file, the labels lie around it."""
    texts = files.ending_in(".txt")
    return [name for name in texts if files.index.has_namesake(name) and not _NAMES_FILE.search(name)]


def _is_yaml(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml"))


def _is_names_source(files: DataFiles, name: str) -> bool:
    if _is_yaml(name):
        return bool(re.search(r"(?im)^\s*[\"']?names[\"']?\s*:", files.head(name)))
    return bool(_NAMES_FILE.search(name))


def read(files: DataFiles, names: list[str], findings: Findings) -> Reading:
    sources = [name for name in sorted(files.sizes) if _is_names_source(files, name)]
    if files.annotation_scope in sources:
        sources = [files.annotation_scope]
    configs = {name: _config(files, name, findings) for name in sources if _is_yaml(name)}
    classes = _class_names(files, sources, configs, findings)
    has_keypoints = any("kpt_shape" in config for config in configs.values())

    images = []
    for name in names:
        image = None
        try:
            image = files.index.beside(name)
            if not image:
                raise Unusable("missing_image", "there is no image with this annotation's name")
            boxes = _boxes(decode(files.read(name)).text, classes, has_keypoints)
            images.append(Annotated(image, files.source(image), name, boxes, units="fractions"))
        except Unusable as fault:
            findings.skip_unusable(name, fault, image)

    for name, config in configs.items():
        if apply_lists(images, _split_members(files, name, config, findings), findings):
            return Reading("detection", images, split_origin=name)
    return Reading("detection", images)


def _boxes(text: str, classes: _Names, has_keypoints: bool) -> list[RawBox]:
    boxes = []
    for position, line in enumerate(text.split("\n"), 1):
        if row := line.partition("#")[0].strip():
            boxes.append(_box(row, position, classes, has_keypoints))
    return boxes


def _words(row: str) -> list[str]:
    """A comma separates values only where nothing else does. Otherwise it is a decimal comma."""
    words = [word.rstrip(",") for word in row.replace(";", " ").split()]
    return words if len(words) > 1 else row.split(",")


def _box(row: str, position: int, classes: _Names, has_keypoints: bool) -> RawBox:
    class_id, *values = (number(word, f"a value in line {position}") for word in _words(row))
    if not class_id.is_integer() or class_id < 0 or (classes and class_id not in classes):
        raise unreadable(f"line {position} has class {class_id:g}, which has no name")
    label = classes[int(class_id)] if classes else str(int(class_id))
    if len(values) in (4, 5) or (has_keypoints and len(values) > 4):  # a fifth value is a confidence
        values = values[:4]
        x, y, width, height = values
        box = RawBox(label, x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    elif len(values) >= 6 and len(values) % 2 == 0:  # an outline or a turned box
        xs = values[0::2]
        ys = values[1::2]
        box = RawBox(label, min(xs), min(ys), max(xs), max(ys))
    else:
        raise unreadable(f"line {position} has {len(values) + 1} values in place of: class x y width height")
    if max(values) > _FAR_OUTSIDE:
        raise unreadable(f"line {position} has the value {max(values):g}, but YOLO boxes are shares of a side, 0 to 1")
    return box


def _config(files: DataFiles, name: str, findings: Findings) -> dict[str, Any]:
    try:
        config = parse_yaml(files.whole_set_text(name, findings, limits.MAX_SIDECAR_BYTES))
    except YamlFault as fault:
        raise bad_input(files.where(name), str(fault), "Correct the YAML.") from None
    return {key.lower(): value for key, value in config.items()} if isinstance(config, dict) else {}


def _class_names(
    files: DataFiles, sources: list[str], configs: dict[str, dict[str, Any]], findings: Findings
) -> _Names:
    lists = {}
    for name in sources:
        if name in configs:
            lists[name] = _names_in_config(configs[name], files.where(name))
        else:
            lists[name] = _names_in_text(files.whole_set_text(name, findings, limits.MAX_SIDECAR_BYTES))
    classes = _agreed_names(files, lists)
    if not classes:
        findings.warn("no_class_names", "", "no data.yaml or classes.txt names the classes, so they go by number")
    return classes


def _names_in_text(text: str) -> _Names:
    names = [line.strip() for line in text.split("\n") if line.strip()]
    return dict(enumerate(names))


def _names_in_config(config: dict[str, Any], where: str) -> _Names:
    listed = config.get("names")
    if isinstance(listed, list):
        listed = {str(position): value for position, value in enumerate(listed)}
    if not isinstance(listed, dict) or not all(_is_id_and_name(key, value) for key, value in listed.items()):
        raise bad_input(where, "'names' is not a list of class names", "Write it as names: [cat, dog].")
    if config.get("nc") not in (None, str(len(listed))):
        cause = f"nc is {quoted(config['nc'])}, but there are {len(listed)} names"
        raise bad_input(where, cause, "Correct one of them.")
    return {int(key): value.strip() for key, value in listed.items()}


def _is_id_and_name(key: str, value: object) -> bool:
    return bool(re.fullmatch(r"[0-9]{1,9}", key) and isinstance(value, str) and value.strip())


def _agreed_names(files: DataFiles, lists: dict[str, _Names]) -> _Names:
    """LabelImg only ever appends to classes.txt, so a shorter list does not contradict a longer one."""
    agreed: dict[int, tuple[str, str]] = {}
    for name, classes in lists.items():
        for class_id, label in classes.items():
            first, origin = agreed.setdefault(class_id, (label, name))
            if first.casefold() != label.casefold():
                cause = f"class {class_id} is {quoted(first)} here, but {quoted(label)} in {files.where(name)}"
                raise bad_input(files.where(origin), cause, "Correct or remove the file that is wrong.")
    return {class_id: label for class_id, (label, _) in agreed.items()}


def _split_members(files: DataFiles, name: str, config: dict[str, Any], findings: Findings) -> dict[str, set[str]]:
    """The images of each split that data.yaml gives a path, or a list of paths, for."""
    members: dict[str, set[str]] = defaultdict(set)
    for key, value in config.items():
        split = split_named(key, strict=True)
        if not split:
            continue
        paths = value if isinstance(value, list) else [value]
        for path in paths:
            if isinstance(path, str):
                members[split] |= _images_at(files, name, path, findings)
    return members


def _images_at(files: DataFiles, config: str, path: str, findings: Findings) -> set[str]:
    """The path was written on another machine or for another folder, so the longest ending that exists here counts."""
    parts = [part for part in path.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    names_a_split = any(map(split_named, parts))
    for start in range(len(parts)):
        ending = parts[start:]
        if names_a_split and not any(map(split_named, ending)):
            break  # what is left of valid/images would match every split
        for base in (posixpath.dirname(config), ""):
            place = posixpath.join(base, *ending)
            if place in files.sizes:
                return listed_images(files, place, files.whole_set_text(place, findings).split("\n"), findings)
            if inside := {image for image in files.images if image.startswith(place + "/")}:
                return inside
    return set()


FORMAT = Format(name="yolo", description="YOLO text files", tasks=("detection",), find=find, read=read)

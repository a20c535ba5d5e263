"""YOLO: a text file for each image, with class names in data.yaml, classes.txt or a .names file."""

import posixpath
import re
from collections import defaultdict
from typing import Any

from shardline.core.errors import bad_input
from shardline.core.text.strings import decode, quoted
from shardline.core.text.yaml_text import YamlFault, parse_yaml
from shardline.dataset import limits
from shardline.dataset.annotations import Annotated, Findings, RawBox, Reading, Untrusted, number, unreadable
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.files.split_lists import apply_lists, listed_images
from shardline.dataset.files.split_names import split_named

_ROW = re.compile(r"(?m)^\s*\d+(\.0*)?([ \t,;]+[-+\d.,eE]+){4}")
_NAMES_FILE = re.compile(r"(?i)(^|/)(_?classes|labels|class_?names)\.txt$|\.(names|labels)$")
_FAR_OUTSIDE = 2.0  # no share of a side is this large; the file is in pixels

_Names = dict[int, str]


def find(files: DataFiles) -> list[str]:
    texts = [name for name in files.annotations(".txt") if not _NAMES_FILE.search(name)]
    paired = [name for name in texts if files.index.has(name[:-4])]
    if not any(_ROW.search(files.head(name)) for name in paired):
        chosen = files.annotation_scope
        return _everywhere(files) if chosen in files.sizes and _is_names_source(files, chosen) else []
    return [name for name in texts if files.index.has(name[:-4]) or _ROW.match(files.head(name))]


def _everywhere(files: DataFiles) -> list[str]:
    """With data.yaml given as the annotation file, the labels lie around it."""
    return [name for name in files.ending_in(".txt") if files.index.has(name[:-4]) and not _NAMES_FILE.search(name)]


def _is_names_source(files: DataFiles, name: str) -> bool:
    if name.lower().endswith((".yaml", ".yml")):
        return bool(re.search(r"(?im)^\s*[\"']?names[\"']?\s*:", files.head(name)))
    return bool(_NAMES_FILE.search(name))


def read(files: DataFiles, names: list[str], findings: Findings) -> Reading:
    sources = [name for name in sorted(files.sizes) if _is_names_source(files, name)]
    sources = [name for name in sources if name == files.annotation_scope] or sources
    configs = {name: _config(files, name, findings) for name in sources if name.lower().endswith((".yaml", ".yml"))}
    classes = _agreed_names(files, {name: _names(files, name, configs.get(name), findings) for name in sources})
    if not classes:
        findings.warn("no_class_names", "", "no data.yaml or classes.txt names the classes, so they go by number")
    keypoints = any("kpt_shape" in config for config in configs.values())
    images = []
    for name in names:
        image = None
        try:
            if not (image := files.index.beside(name)):
                raise Untrusted("missing_image", "there is no image with this annotation's name")
            lines = enumerate(decode(files.read(name)).text.split("\n"), 1)
            boxes = [_box(line, at, classes, keypoints) for at, line in lines if line.partition("#")[0].strip()]
            images.append(Annotated(image, files.source(image), name, boxes, units="fractions"))
        except Untrusted as fault:
            findings.distrust(name, fault, image)
    for name, config in configs.items():
        if apply_lists(images, _members(files, name, config, findings), findings):
            return Reading("detection", images, name)
    return Reading("detection", images)


def _box(line: str, position: int, classes: _Names, keypoints: bool) -> RawBox:
    line = line.partition("#")[0].strip()
    words = [word.rstrip(",") for word in line.replace(";", " ").split()]
    class_id, *values = (
        number(word, f"a value in line {position}") for word in (words if words[1:] else line.split(","))
    )
    if class_id % 1 or class_id < 0 or (classes and class_id not in classes):
        raise unreadable(f"line {position} has class {class_id:g}, which has no name")
    label = classes[int(class_id)] if classes else str(int(class_id))
    if len(values) in (4, 5) or (keypoints and len(values) > 4):  # a fifth value is a confidence
        x, y, width, height = values = values[:4]
        box = RawBox(label, x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    elif len(values) >= 6 and len(values) % 2 == 0:  # an outline or a turned box
        box = RawBox(label, min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2]))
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


def _names(files: DataFiles, name: str, config: dict[str, Any] | None, findings: Findings) -> _Names:
    if config is None:
        lines = files.whole_set_text(name, findings, limits.MAX_SIDECAR_BYTES).split("\n")
        return dict(enumerate(filter(None, map(str.strip, lines))))
    listed = config.get("names")
    if isinstance(listed, list):
        listed = {str(position): value for position, value in enumerate(listed)}
    if not isinstance(listed, dict) or not all(
        re.fullmatch(r"[0-9]{1,9}", key) and isinstance(value, str) and value.strip() for key, value in listed.items()
    ):
        raise bad_input(files.where(name), "'names' is not a list of class names", "Write it as names: [cat, dog].")
    if config.get("nc") not in (None, str(len(listed))):
        cause = f"nc is {quoted(config['nc'])}, but there are {len(listed)} names"
        raise bad_input(files.where(name), cause, "Correct one of them.")
    return {int(key): value.strip() for key, value in listed.items()}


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


def _members(files: DataFiles, name: str, config: dict[str, Any], findings: Findings) -> dict[str, set[str]]:
    members: dict[str, set[str]] = defaultdict(set)
    for key, paths in config.items():
        if split := split_named(key, strict=True):
            for path in paths if isinstance(paths, list) else [paths]:
                if isinstance(path, str):
                    members[split] |= _images_at(files, name, path, findings)
    return members


def _images_at(files: DataFiles, config: str, path: str, findings: Findings) -> set[str]:
    """The path was written on another machine or for another folder, so the longest ending that exists here counts."""
    parts = [part for part in path.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    for start in range(len(parts)):
        if start and not any(map(split_named, parts[start:])) and any(map(split_named, parts)):
            break  # what is left of valid/images would match every split
        for base in (posixpath.dirname(config), ""):
            place = posixpath.join(base, *parts[start:])
            if place in files.sizes:
                return listed_images(files, place, files.whole_set_text(place, findings).split("\n"), findings)
            if inside := {image for image in files.images if image.startswith(place + "/")}:
                return inside
    return set()

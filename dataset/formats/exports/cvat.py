"""CVAT's XML 1.1: "CVAT for images" here, and "CVAT for video" in cvat_tracks.py."""

import posixpath
import re
from xml.etree.ElementTree import Element

from shardline.core.errors import bad_input
from shardline.core.text.display import quoted
from shardline.dataset.annotations import Findings, Reading, Unusable, is_set, stated_size
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.files.split_names import split_named, with_siblings
from shardline.dataset.formats.common.entries import Entry, class_name, format_of_either_task, reading_of
from shardline.dataset.formats.common.xml_text import child_text, parse_xml
from shardline.dataset.formats.exports.cvat_shapes import OUTLINES, WITH_BOX, box_of
from shardline.dataset.formats.exports.cvat_tracks import track_entries
from shardline.dataset.formats.exports.shapes import join_groups

_CONTENT = re.compile(r"(?is)<(\w+:)?annotations[\s>].*<(\w+:)?(meta\s*>|track\s|image\s[^>]*name\s*=)")
_FIX = "Export it again as CVAT for images."


def find(files: DataFiles) -> list[str]:
    names = [name for name in files.annotations(".xml") if not files.index.has_namesake(name)]
    return with_siblings([name for name in names if _CONTENT.search(files.head(name))], names)


def read(files: DataFiles, names: list[str], findings: Findings) -> Reading:
    entries = [entry for name in names for entry in read_entries(files, name, findings)]
    return reading_of(files, entries, findings, names, "CVAT's subsets")


def read_entries(files: DataFiles, name: str, findings: Findings) -> list[Entry]:
    try:
        root = parse_xml(files.whole_set_text(name, findings))
    except Unusable as fault:
        raise bad_input(files.where(name), str(fault), _FIX) from None
    if is_set(child_text(root, "meta/*/flipped")):
        raise bad_input(files.where(name), "the boxes were drawn on flipped images", "Label the images as they are.")

    subset_of_task = child_text(root, "meta/*/subset")
    images = root.findall("image")
    with_subsets = [(_image_entry(files, name, image), image.get("subset", subset_of_task)) for image in images]
    if root.find("track") is not None:
        with_subsets += track_entries(files, name, root, subset_of_task, findings)

    subsets = {subset for _, subset in with_subsets}
    unknown = sorted(subset for subset in subsets if subset and not split_named(subset))
    if unknown and len(subsets) > 1:
        message = f"the subset {quoted(unknown[0])} is not train, validation or test, so it is not followed"
        findings.warn("split_not_followed", name, message)
    for entry, subset in with_subsets:
        entry.split = split_named(subset)
    return [entry for entry, _ in with_subsets]


def _image_entry(files: DataFiles, name: str, image: Element) -> Entry:
    reference = image.get("name", "").strip()
    entry = Entry(reference, name, f"image {quoted(reference)}")
    # An export keeps its images in images/, and that of a project in images/SUBSET/.
    exported = posixpath.join(posixpath.dirname(name), "images", image.get("subset", ""), reference)
    if exported in files.sizes:
        entry.reference = posixpath.join("images", image.get("subset", ""), reference)
    entry.size = stated_size(image.get("width"), image.get("height"))

    boxes = []
    with entry.keeping_faults():
        for shape in image:
            if shape.tag == "attribute":
                continue
            label = class_name(shape.get("label"), f"a <{shape.tag}>")
            if shape.tag == "tag":
                entry.classes.append(label)
            elif shape.tag in WITH_BOX:
                is_part = shape.tag in OUTLINES and shape.get("group_id", "0") != "0"
                boxes.append((box_of(shape, label), shape.get("group_id") if is_part else None))
            else:
                entry.other_shapes.append(f"<{shape.tag}> shape")
    entry.boxes = join_groups(boxes)
    return entry


FORMAT = format_of_either_task("cvat", "CVAT XML", find, read_entries, read)

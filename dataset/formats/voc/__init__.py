"""Pascal VOC XML, one file for each image, as LabelImg, CVAT, VoTT and Roboflow write it."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from shardline.core.data.instances import Box, Instances
from shardline.core.images import Size
from shardline.core.text.display import counted, quoted
from shardline.dataset.annotations import (
    Annotated,
    Findings,
    Reading,
    Unusable,
    is_set,
    stated_size,
    unreadable,
)
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.files.image_index import stem_of, without_suffix
from shardline.dataset.formats.common.format import Format
from shardline.dataset.formats.common.xml_text import child_text, parse_xml
from shardline.dataset.formats.voc.objects import boxes_in

_ROOT = re.compile(r"<(\w+:)?annotation[\s>/]", re.IGNORECASE)
_FIRST_PIXEL = "first_pixel"  # an attribute of the root. Without it, corners are read as LabelImg writes them
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def find(files: DataFiles) -> list[str]:
    """An XML file with an image's name counts even when it is too damaged to show its root."""
    names = files.annotations(".xml")
    if any(_ROOT.search(files.head(name)) for name in names):
        return [name for name in names if files.index.has_namesake(name) or _ROOT.search(files.head(name))]
    return []


def read(files: DataFiles, names: list[str], findings: Findings, need_images: bool = True) -> Reading:
    """Without `need_images`, each annotation is taken to describe the file that it names, present or not."""
    images = []
    taken = set()  # by an XML file with the image's own name, which outranks one that only mentions it
    parts = 0
    for name in sorted(names, key=lambda name: not files.index.has_namesake(name)):
        image = None
        try:
            root = parse_xml(files.text(name, findings))
            if root.tag != "annotation":
                raise unreadable(f"the root element is {quoted(root.tag)}, where Pascal VOC has 'annotation'")
            stated = child_text(root, "filename")
            image = files.index.beside(name, _stated_path(root))
            if image:
                taken.add(image)
                if stated and stem_of(stated) != stem_of(image):
                    message = f"names {quoted(stated)}; paired with {image} by file name"
                    findings.repaired("stale_filename", name, message)
            if not need_images:
                image = stated or f"{without_suffix(name)}.jpg"
            elif not image:
                image = _mentioned_image(files, name, stated or child_text(root, "path"), taken)
            images.append(_annotated(root, Annotated(image, files.source(image), name), findings))
            parts += len(root.findall("object/part"))
        except Unusable as fault:
            findings.skip_unusable(name, fault, image or files.index.surely_beside(name))
    if parts:
        findings.warn("unread_labels", "", f"{counted(parts, '<part> box')} of objects, such as heads, left out")
    return Reading("detection", images)


def _stated_path(root: Element) -> str:
    """The image's file name, with as much of its path as the XML tells."""
    filename = child_text(root, "filename")
    path = child_text(root, "path")
    if path and (not filename or re.split(r"[/\\]", path)[-1] == filename):
        return path
    return posixpath.join(child_text(root, "folder"), filename)


def _mentioned_image(files: DataFiles, name: str, reference: str, taken: set[str]) -> str:
    """The image that an XML file names inside. One with the file's own name has been ruled out already."""
    own_stem = without_suffix(name)
    image = None if stem_of(reference) == stem_of(own_stem) else files.index.find(reference, name)
    if not image or image in taken:
        raise files.missing_image(own_stem, "there is no image with this annotation's name")
    return image


def _annotated(root: Element, image: Annotated, findings: Findings) -> Annotated:
    size = root.find("size")
    image.size = (0, 0) if size is None else stated_size(child_text(size, "width"), child_text(size, "height"))
    image.unchecked = root.get("prelabelled") == "shardline" and not is_set(root.get("verified"))
    boxes = boxes_in(root, image.name, findings)
    if root.get(_FIRST_PIXEL) == "1":
        boxes = [box._replace(xmin=box.xmin - 1, ymin=box.ymin - 1) for box in boxes]
    image.instances = Instances.of(boxes)
    return image


def write(images: Sequence[Annotated], classes: Sequence[str] = (), one_based: bool = False) -> dict[str, bytes]:
    """One XML file beside each image. Corners are rounded to whole pixels, since LabelImg needs them so.

    `one_based` gives a box's first and last pixel counted from 1, as the VOC challenge and supervision do.
    """
    documents = {}
    for image in images:
        width, height = image.size or (0, 0)
        marks = {"prelabelled": "shardline"} if image.unchecked else {}
        if one_based:
            marks[_FIRST_PIXEL] = "1"
        document = _document(posixpath.basename(image.name), round(width), round(height), image.scored_boxes, marks)
        documents[f"{without_suffix(image.name)}.xml"] = document
    return documents


def labelimg_xml(filename: str, size: Size, boxes: Iterable[tuple[str, Sequence[float]]]) -> bytes:
    """One image's XML. `boxes` are a name and ymin, xmin, ymax, xmax in 0–1."""
    height, width = size
    in_pixels = [Box(y1 * height, x1 * width, y2 * height, x2 * width, label) for label, (y1, x1, y2, x2) in boxes]
    return _document(filename, width, height, [(box, None) for box in in_pixels], {})


def _document(
    filename: str, width: int, height: int, boxes: Iterable[tuple[Box, float | None]], marks: dict[str, str]
) -> bytes:
    root = Element("annotation", marks)
    _add_fields(root, filename=filename)
    _add_fields(ElementTree.SubElement(root, "size"), width=width, height=height, depth=3)
    first_pixel = int(marks.get(_FIRST_PIXEL, 0))
    for box, score in boxes:
        element = ElementTree.SubElement(root, "object")
        _add_fields(element, name=box.label, pose="Unspecified", truncated=0, difficult=int(box.difficult))
        xmin, xmax = _whole_pixels(box.xmin, box.xmax)
        ymin, ymax = _whole_pixels(box.ymin, box.ymax)
        bndbox = ElementTree.SubElement(element, "bndbox")
        _add_fields(bndbox, xmin=xmin + first_pixel, ymin=ymin + first_pixel, xmax=xmax, ymax=ymax)
        if score is not None:  # as CVAT has it
            attribute = ElementTree.SubElement(ElementTree.SubElement(element, "attributes"), "attribute")
            _add_fields(attribute, name="score", value=score)
    ElementTree.indent(root, "\t")
    return ElementTree.tostring(root, encoding="unicode").encode() + b"\n"


def _whole_pixels(low: float, high: float) -> tuple[int, int]:
    """A side that would round to nothing keeps the pixel that it lies in."""
    if low < high and round(low) == round(high):
        middle = int((low + high) / 2)
        return middle, middle + 1
    return round(low), round(high)


def _add_fields(parent: Element, **fields: object) -> None:
    for tag, value in fields.items():
        ElementTree.SubElement(parent, tag).text = _NOT_IN_XML.sub("\ufffd", str(value))


FORMAT = Format(
    name="voc",
    description="Pascal VOC XML",
    tasks=("detection",),
    find=find,
    read=read,
    write=write,
    suffixes=(".xml",),
)

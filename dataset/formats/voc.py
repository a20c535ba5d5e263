"""Pascal VOC XML, one file for each image, as LabelImg, CVAT, VoTT and Roboflow write it."""

import posixpath
import re
import sys
from collections.abc import Iterable, Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring as parse_with_doctype

from shardline.core.text.display import quoted
from shardline.dataset import limits
from shardline.dataset.annotations import (
    Annotated,
    Findings,
    RawBox,
    Reading,
    Unusable,
    is_set,
    number,
    stated_size,
    unreadable,
)
from shardline.dataset.files.data_files import DataFiles, decode_noting
from shardline.dataset.files.image_index import stem_of, without_suffix
from shardline.dataset.formats.common.format import Format
from shardline.vision.images import Size

_DECLARED_ENCODING = re.compile(rb"<\?xml[^>]{0,100}encoding=[\"']([\w.-]+)")
_BARE_AMPERSAND = re.compile(r"&(?!#?\w+;)")
_ROOT = re.compile(r"<(\w+:)?annotation[\s>/]", re.IGNORECASE)
_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def find(files: DataFiles) -> list[str]:
    """An XML file with an image's name counts even when it is too damaged to show its root."""
    names = files.annotations(".xml")
    if any(_ROOT.search(files.head(name)) for name in names):
        return [name for name in names if files.index.has_namesake(name) or _ROOT.search(files.head(name))]
    if names and names[0] == files.annotation_scope:  # the user chose this very file
        return names
    return []


def read(files: DataFiles, names: list[str], findings: Findings, need_images: bool = True) -> Reading:
    """Without `need_images`, each annotation is taken to describe the file that it names, present or not."""
    images = []
    taken = set()
    # An XML file with an image's own name outranks one that only mentions that image.
    for name in sorted(names, key=lambda name: not files.index.has_namesake(name)):
        image = None
        try:
            root = _parse(name, files.read(name), findings)
            stated = _text(root, "filename")
            image = files.index.beside(name, stated)
            if image and stated and stem_of(stated) != stem_of(image):
                findings.repaired("stale_filename", name, f"names {quoted(stated)}; paired with {image} by file name")
            if not need_images:
                image = stated or f"{without_suffix(name)}.jpg"
            elif not image:
                image = _mentioned_image(files, name, stated or _text(root, "path"))
                if not image or image in taken:
                    raise Unusable("missing_image", "there is no image with this annotation's name")
            taken.add(image)
            images.append(_annotated(root, Annotated(image, files.source(image), name)))
        except Unusable as fault:
            findings.skip_unusable(name, fault, image or _image_of(files, name))
    return Reading("detection", images)


def _mentioned_image(files: DataFiles, name: str, reference: str) -> str | None:
    """The image that an XML file names inside. One with the file's own name has been ruled out already."""
    if stem_of(reference) == stem_of(without_suffix(name)):
        return None
    return files.index.find(reference, name)


def _image_of(files: DataFiles, name: str) -> str | None:
    try:
        return files.index.beside(name)
    except Unusable:
        return None


def _parse(name: str, content: bytes, findings: Findings) -> Element:
    declared = _DECLARED_ENCODING.search(content[:200])
    text = decode_noting(name, content, findings, declared[1].decode() if declared else "")
    text = re.sub(r"^\s*<\?xml[^>]*>", "", text)
    if "&" in text and "<![CDATA[" not in text:
        text = _BARE_AMPERSAND.sub("&amp;", text)
    try:
        # Entities can only be declared in a DOCTYPE, and the guarded parser is several times slower.
        root: Element = parse_with_doctype(text) if "<!DOCTYPE" in text else ElementTree.fromstring(text)
    except DefusedXmlException:
        raise unreadable("the XML declares entities, which are never expanded") from None
    except (ElementTree.ParseError, ValueError) as error:
        raise unreadable(f"the XML is cut off or damaged ({error})") from None
    _normalise_tags(root)
    if root.tag != "annotation":
        raise unreadable(f"the root element is {quoted(root.tag)}, where Pascal VOC has 'annotation'")
    return root


def _normalise_tags(root: Element) -> None:
    """Drop namespaces and letter case. It goes level by level, so that deep nesting cannot overflow the stack."""
    level = [root]
    for _ in range(limits.MAX_NESTING):
        for element in level:
            element.tag = element.tag.rpartition("}")[2].lower()
        level = [child for element in level for child in element]
        if not level:
            return
    raise unreadable(f"the XML is nested deeper than the limit of {limits.MAX_NESTING}")


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _annotated(root: Element, image: Annotated) -> Annotated:
    size = root.find("size")
    image.size = (0, 0) if size is None else stated_size(_text(size, "width"), _text(size, "height"))
    image.unchecked = root.get("prelabelled") == "shardline" and not is_set(root.get("verified"))
    image.boxes = [_box(element, position) for position, element in enumerate(root.iter("object"), 1)]
    return image


def _box(element: Element, position: int) -> RawBox:
    label = _text(element, "name")
    if not label:
        raise unreadable(f"object {position} has no <name>")
    corners = element.find("bndbox")
    if corners is None:
        raise unreadable(f"object {position} has no <bndbox>")
    xmin, ymin, xmax, ymax = (number(corners.findtext(tag), f"<{tag}> of object {position}") for tag in _CORNERS)
    return RawBox(sys.intern(label), xmin, ymin, xmax, ymax, is_set(_text(element, "difficult")))


def write(images: Sequence[Annotated]) -> dict[str, bytes]:
    """One XML file beside each image. Corners are rounded to whole pixels, since LabelImg needs them so."""
    documents = {}
    for image in images:
        width, height = image.size or (0, 0)
        marks = {"prelabelled": "shardline"} if image.unchecked else {}
        document = _document(posixpath.basename(image.name), round(width), round(height), image.boxes, marks)
        documents[f"{without_suffix(image.name)}.xml"] = document
    return documents


def labelimg_xml(filename: str, size: Size, boxes: Iterable[tuple[str, Sequence[float]]], **marks: str) -> bytes:
    """One image's XML. `boxes` are a name and ymin, xmin, ymax, xmax in 0–1. `marks` become attributes of the root."""
    height, width = size
    in_pixels = []
    for label, (ymin, xmin, ymax, xmax) in boxes:
        in_pixels.append(RawBox(label, xmin * width, ymin * height, xmax * width, ymax * height))
    return _document(filename, width, height, in_pixels, marks)


def _document(filename: str, width: int, height: int, boxes: Iterable[RawBox], marks: dict[str, str]) -> bytes:
    root = Element("annotation", marks)
    _add_fields(root, filename=filename)
    _add_fields(ElementTree.SubElement(root, "size"), width=width, height=height, depth=3)
    for box in boxes:
        element = ElementTree.SubElement(root, "object")
        _add_fields(element, name=box.label, pose="Unspecified", truncated=0, difficult=int(box.difficult))
        xmin, ymin, xmax, ymax = map(round, box.corners)
        _add_fields(ElementTree.SubElement(element, "bndbox"), xmin=xmin, ymin=ymin, xmax=xmax, ymax=ymax)
    ElementTree.indent(root, "\t")
    return ElementTree.tostring(root, encoding="unicode").encode(errors="replace") + b"\n"


def _add_fields(parent: Element, **fields: object) -> None:
    for tag, value in fields.items():
        ElementTree.SubElement(parent, tag).text = str(value)


FORMAT = Format(name="voc", description="Pascal VOC XML", tasks=("detection",), find=find, read=read, write=write)

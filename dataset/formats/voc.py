"""Pascal VOC XML, one file for each image, as LabelImg, CVAT, VoTT and Roboflow write it."""

import re
import sys
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring as parse_with_doctype

from shardline.core.text.strings import quoted
from shardline.dataset import limits
from shardline.dataset.annotations import (
    Annotated,
    Findings,
    RawBox,
    Reading,
    Untrusted,
    is_set,
    number,
    stated_size,
    unreadable,
)
from shardline.dataset.files.data_files import DataFiles, decode_noting
from shardline.dataset.files.image_index import stem_of

_DECLARED_ENCODING = re.compile(rb"<\?xml[^>]{0,100}encoding=[\"']([\w.-]+)")
_BARE_AMPERSAND = re.compile(r"&(?!#?\w+;)")
_ROOT = re.compile(r"<(\w+:)?annotation[\s>/]", re.IGNORECASE)


def find(files: DataFiles) -> list[str]:
    """An XML file with an image's name counts even when it is too damaged to show its root."""
    names = files.annotations(".xml")
    if not any(_ROOT.search(files.head(name)) for name in names):
        return names if names and names[0] == files.annotation_scope else []
    return [name for name in names if files.index.has(name[:-4]) or _ROOT.search(files.head(name))]


def read(files: DataFiles, names: list[str], findings: Findings, need_images: bool = True) -> Reading:
    images, taken = [], set()
    # An XML file with an image's own name outranks one that only mentions that image.
    for name in sorted(names, key=lambda name: not files.index.has(name[:-4])):
        image = None
        try:
            root = _parse(name, files.read(name), findings)
            stated = _text(root, "filename")
            image = files.index.beside(name, stated)
            if image and stated and stem_of(stated) != stem_of(image):
                findings.repaired("stale_filename", name, f"names {quoted(stated)}; paired with {image} by file name")
            if not need_images:
                image = stated or f"{name[:-4]}.jpg"
            elif not image:
                reference = stated or _text(root, "path")
                image = files.index.find(reference, name) if stem_of(reference) != stem_of(name[:-4]) else None
                if not image or image in taken:
                    raise Untrusted("missing_image", "there is no image with this annotation's name")
            taken.add(image)
            images.append(_annotated(root, Annotated(image, files.source(image), name)))
        except Untrusted as fault:
            findings.distrust(name, fault, image or _image_of(files, name))
    return Reading("detection", images)


def _image_of(files: DataFiles, name: str) -> str | None:
    try:
        return files.index.beside(name)
    except Untrusted:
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
    level = [root]
    for _ in range(limits.MAX_NESTING):
        for element in level:
            element.tag = element.tag.rpartition("}")[2].lower()
        if not (level := [child for element in level for child in element]):
            break
    else:
        raise unreadable(f"the XML is nested deeper than the limit of {limits.MAX_NESTING}")
    if root.tag != "annotation":
        raise unreadable(f"the root element is {quoted(root.tag)}, where Pascal VOC has 'annotation'")
    return root


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _annotated(root: Element, image: Annotated) -> Annotated:
    size = root.find("size")
    image.size = (0, 0) if size is None else stated_size(_text(size, "width"), _text(size, "height"))
    image.unchecked = root.get("prelabelled") == "shardline" and not is_set(root.get("verified"))
    image.boxes = [_box(thing, position) for position, thing in enumerate(root.iter("object"), 1)]
    return image


def _box(thing: Element, position: int) -> RawBox:
    label, corners = _text(thing, "name"), thing.find("bndbox")
    if not label or corners is None:
        raise unreadable(f"object {position} has no <{'bndbox' if label else 'name'}>")
    xmin, ymin, xmax, ymax = (
        number(corners.findtext(tag), f"<{tag}> of object {position}") for tag in ("xmin", "ymin", "xmax", "ymax")
    )
    return RawBox(sys.intern(label), xmin, ymin, xmax, ymax, is_set(_text(thing, "difficult")))

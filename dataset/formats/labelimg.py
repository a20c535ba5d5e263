"""Write annotations as LabelImg does."""

from collections.abc import Iterable, Sequence
from xml.etree import ElementTree

from shardline.vision.images import Size


def _add(parent: ElementTree.Element, **fields: object) -> ElementTree.Element:
    for tag, value in fields.items():
        ElementTree.SubElement(parent, tag).text = str(value)
    return parent


def labelimg_xml(filename: str, size: Size, boxes: Iterable[tuple[str, Sequence[float]]], **marks: str) -> bytes:
    """`boxes` are a name and ymin, xmin, ymax, xmax in 0–1. `marks` become attributes of the root element."""
    height, width = size
    root = _add(ElementTree.Element("annotation", marks), filename=filename)
    _add(ElementTree.SubElement(root, "size"), width=width, height=height, depth=3)
    for name, corners in boxes:
        top, left, bottom, right = (round(value * side) for value, side in zip(corners, size * 2, strict=True))
        thing = _add(ElementTree.SubElement(root, "object"), name=name, pose="Unspecified", truncated=0, difficult=0)
        _add(ElementTree.SubElement(thing, "bndbox"), xmin=left, ymin=top, xmax=right, ymax=bottom)
    ElementTree.indent(root, "\t")
    return ElementTree.tostring(root, encoding="unicode").encode(errors="replace") + b"\n"

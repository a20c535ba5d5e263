"""Parse XML as tools and people write it, without ever expanding an entity."""

import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring as parse_with_doctype

from shardline.dataset import limits
from shardline.dataset.annotations import unreadable

_BARE_AMPERSAND = re.compile(r"&(?!#?\w+;)")


def parse_xml(text: str) -> Element:
    """The root element. Tags come in lower case and without namespaces. Raises Unusable."""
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
    return root


def _normalise_tags(root: Element) -> None:
    """It goes level by level, so that deep nesting cannot overflow the stack."""
    level = [root]
    for _ in range(limits.MAX_NESTING):
        for element in level:
            element.tag = element.tag.rpartition("}")[2].lower()
        level = [child for element in level for child in element]
        if not level:
            return
    raise unreadable(f"the XML is nested deeper than the limit of {limits.MAX_NESTING}")


def child_text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()

"""Class names and their ids, and the Object Detection API's label_map.pbtxt."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from shardline.core.errors import bad_input
from shardline.core.text.strings import printable, quoted

LabelMap = Mapping[int, str]  # in id order; ids may have gaps

MAX_CLASS_ID = 100_000

# The fields of StringIntLabelMap that name classes. Keypoints, hierarchy and counts are passed over.
_SCHEMA = """
name: "label_map.proto"
message_type {
  name: "Item"
  field { name: "name" number: 1 type: TYPE_STRING }
  field { name: "id" number: 2 type: TYPE_INT32 }
  field { name: "display_name" number: 3 type: TYPE_STRING }
}
message_type {
  name: "LabelMap" field { name: "item" number: 1 label: LABEL_REPEATED type: TYPE_MESSAGE type_name: "Item" }
}
"""
_EXAMPLE = "Write each class as: item { id: 1 name: 'cat' }"


class LabelItem(NamedTuple):
    id: int
    name: str
    display_name: str  # may be empty


def format_label_map(labels: LabelMap) -> str:
    """The labels as the Object Detection API's label_map.pbtxt."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r"})
    return "".join(
        f'item {{\n  id: {class_id}\n  name: "{name.translate(escapes)}"\n}}\n' for class_id, name in labels.items()
    )


@cache
def _message_class() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

    pool = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("LabelMap"))


def _without_text(text: str) -> str:
    """Without strings and comments. The parser passes over a misspelled `item` as it does over keypoints."""
    return re.sub(r""" "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*' | \#.* """, "", text, flags=re.VERBOSE)


def parse_label_map(text: str, where: str) -> list[LabelItem]:
    """The items in id order."""
    from google.protobuf import text_format

    try:
        message = text_format.Parse(text, _message_class()(), allow_unknown_field=True)
    except (text_format.ParseError, ValueError, RecursionError) as error:
        cause = "it has curly quotes" if set(text) & set("‘’“”") else printable(str(error)[:200])
        raise bad_input(where, f"this is not a readable label map ({cause})", _EXAMPLE) from None
    if stray := re.search(r"(?:\A|\})\s*(?!item\b)(\w+)\s*:?\s*\{\s*(?:id\W+\d+\W+name|name)\b", _without_text(text)):
        raise bad_input(where, f"the label map has {quoted(stray[1])} in place of 'item'", _EXAMPLE)
    if not message.item:
        raise bad_input(where, "the label map has no items", _EXAMPLE)
    ids: dict[str, int] = {}
    names: dict[int, str] = {}
    for number, item in enumerate(message.item, 1):
        name = item.name.strip() or item.display_name.strip()
        if not name or not item.HasField("id"):
            raise bad_input(where, f"item {number} has no {'id' if name else 'name'}", _EXAMPLE)
        if not 0 <= item.id <= MAX_CLASS_ID:
            raise bad_input(where, f"{quoted(name)} has id {item.id}", f"Use ids up to {MAX_CLASS_ID:,}.")
        if ids.setdefault(name, item.id) != item.id:
            raise bad_input(where, f"{quoted(name)} has both id {ids[name]} and id {item.id}", "Keep one of them.")
        if names.setdefault(item.id, name) != name:
            cause = f"{quoted(names[item.id])} and {quoted(name)} share id {item.id}"
            raise bad_input(where, cause, "Give each class its own id.")
    items = [LabelItem(item.id, item.name.strip() or item.display_name, item.display_name) for item in message.item]
    return sorted(items, key=lambda item: item.id)

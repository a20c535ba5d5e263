"""Class names and their ids, and the Object Detection API's label_map.pbtxt."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from shardline.core.errors import bad_input
from shardline.core.text.display import printable, quoted

LabelMap = Mapping[int, str]  # in id order; ids may have gaps

MAX_CLASS_ID = 100_000

# The fields of StringIntLabelMap that name classes. Keypoints, hierarchy and counts are ignored.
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
_SYNTAX_FIX = "Write each class as: item { id: 1 name: 'cat' }"

_STRING_OR_COMMENT = re.compile(r""" "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*' | \#.* """, re.VERBOSE)
# A block that starts like a class, but under another word than `item`.
_MISSPELLED_ITEM = re.compile(r"(?:\A|\})\s*(?!item\b)(\w+)\s*:?\s*\{\s*(?:id\W+\d+\W+name|name)\b")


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


def parse_label_map(text: str, where: str) -> list[LabelItem]:
    """The items in id order. `where` names the file in errors."""
    entries = _parse_entries(text, where)
    _check_names_and_ids(entries, where)
    items = [LabelItem(entry.id, entry.name.strip() or entry.display_name, entry.display_name) for entry in entries]
    return sorted(items, key=lambda item: item.id)


def _parse_entries(text: str, where: str) -> list[Any]:
    """The `item` messages in the file's order."""
    from google.protobuf import text_format

    label_map = _message_class()()
    try:
        text_format.Parse(text, label_map, allow_unknown_field=True)
    except (text_format.ParseError, ValueError, RecursionError) as error:
        has_curly_quotes = any(quote in text for quote in "‘’“”")
        cause = "it has curly quotes" if has_curly_quotes else printable(str(error)[:200])
        raise bad_input(where, f"this is not a readable label map ({cause})", _SYNTAX_FIX) from None
    # The parser ignores a misspelled `item`, as it does every unknown field.
    if misspelled := _MISSPELLED_ITEM.search(_STRING_OR_COMMENT.sub("", text)):
        raise bad_input(where, f"the label map has {quoted(misspelled[1])} in place of 'item'", _SYNTAX_FIX)
    if not label_map.item:
        raise bad_input(where, "the label map has no items", _SYNTAX_FIX)
    return list(label_map.item)


def _check_names_and_ids(entries: list[Any], where: str) -> None:
    """Every class needs one name and one id of its own. An entry may be repeated."""
    id_by_name: dict[str, int] = {}
    name_by_id: dict[int, str] = {}
    for number, entry in enumerate(entries, 1):
        name = entry.name.strip() or entry.display_name.strip()
        if not name:
            raise bad_input(where, f"item {number} has no name", _SYNTAX_FIX)
        if not entry.HasField("id"):
            raise bad_input(where, f"item {number} has no id", _SYNTAX_FIX)
        if not 0 <= entry.id <= MAX_CLASS_ID:
            raise bad_input(where, f"{quoted(name)} has id {entry.id}", f"Use ids up to {MAX_CLASS_ID:,}.")
        first_id = id_by_name.setdefault(name, entry.id)
        if first_id != entry.id:
            raise bad_input(where, f"{quoted(name)} has both id {first_id} and id {entry.id}", "Keep one of them.")
        first_name = name_by_id.setdefault(entry.id, name)
        if first_name != name:
            cause = f"{quoted(first_name)} and {quoted(name)} share id {entry.id}"
            raise bad_input(where, cause, "Give each class its own id.")

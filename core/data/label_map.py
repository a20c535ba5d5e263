"""Class names and their ids, and the Object Detection API's label_map.pbtxt."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from shardline.core.errors import bad_input
from shardline.core.text.display import printable, quoted

LabelMap = Mapping[int, str]  # in id order; ids may have gaps

MAX_CLASS_ID = 100_000

_SYNTAX_FIX = "Write each class as: item { id: 1 name: 'cat' }"
_INTEGER = re.compile(r"[-+]?([0-9]+|0[xX][0-9a-fA-F]+)")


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


def parse_label_map(text: str, where: str) -> list[LabelItem]:
    """The items in id order. `where` names the file in errors. An item may be repeated."""
    from google.protobuf.text_format import ParseError

    try:
        items = list(_items(text, where))
    except (ParseError, ValueError) as error:
        has_curly_quotes = any(quote in text for quote in "‘’“”")
        cause = "it has curly quotes" if has_curly_quotes else printable(str(error)[:200])
        raise bad_input(where, f"this is not a readable label map ({cause})", _SYNTAX_FIX) from None
    if not items:
        raise bad_input(where, "the label map has no items", _SYNTAX_FIX)
    _check_names_and_ids(items, where)
    return sorted(items, key=lambda item: item.id)


def _items(text: str, where: str) -> Iterator[LabelItem]:
    """Keypoints, hierarchy and counts are ignored."""
    from google.protobuf.text_format import ParseInteger

    from shardline.core.text.text_proto import parse_text_proto

    document = parse_text_proto(text)
    for block in document.fields:
        if block.name != "item" and block.find_all("name"):
            raise bad_input(where, f"the label map has {quoted(block.name)} in place of 'item'", _SYNTAX_FIX)
    for number, item in enumerate(document.find_all("item"), 1):
        if repeated := [field for field in LabelItem._fields if len(item.find_all(field)) > 1]:
            raise ValueError(f"item {number} has a second {repeated[0]}")
        class_id, name, display_name = (item.take(field) or "" for field in LabelItem._fields)
        name = name.strip() or display_name
        if not name.strip():
            raise bad_input(where, f"item {number} has no name", _SYNTAX_FIX)
        if not _INTEGER.fullmatch(class_id):
            raise bad_input(where, f"item {number} has no id that is a whole number", _SYNTAX_FIX)
        yield LabelItem(ParseInteger(class_id, is_signed=True), name, display_name)


def _check_names_and_ids(items: list[LabelItem], where: str) -> None:
    """Every class needs one name and one id of its own."""
    id_by_name: dict[str, int] = {}
    name_by_id: dict[int, str] = {}
    for item in items:
        name = item.name.strip()
        if not 0 <= item.id <= MAX_CLASS_ID:
            raise bad_input(where, f"{quoted(name)} has id {item.id}", f"Use ids up to {MAX_CLASS_ID:,}.")
        first_id = id_by_name.setdefault(name, item.id)
        if first_id != item.id:
            raise bad_input(where, f"{quoted(name)} has both id {first_id} and id {item.id}", "Keep one of them.")
        first_name = name_by_id.setdefault(item.id, name)
        if first_name != name:
            cause = f"{quoted(first_name)} and {quoted(name)} share id {item.id}"
            raise bad_input(where, cause, "Give each class its own id.")

"""Class names and their ids."""

from collections.abc import Mapping

LabelMap = Mapping[int, str]  # in id order; ids may have gaps


def format_label_map(labels: LabelMap) -> str:
    """The labels as the Object Detection API's label_map.pbtxt."""
    from google.protobuf.text_encoding import CEscape

    return "".join(
        f'item {{\n  id: {class_id}\n  name: "{CEscape(name, as_utf8=True)}"\n}}\n' for class_id, name in labels.items()
    )

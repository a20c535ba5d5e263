"""Write labels as one table."""

import csv
import io
import json
from collections.abc import Sequence

from shardline.dataset.annotations import Annotated
from shardline.dataset.formats.tables.cells import guard
from shardline.dataset.formats.tables.columns import CORNERS, LABEL_LIST

COLUMNS = ("filename", "width", "height", "class", *CORNERS)
TABLE_NAME = "labels.csv"
_MARKS = ("difficult", "crowd")


def write(images: Sequence[Annotated], classes: Sequence[str] = ()) -> dict[str, bytes]:
    """The classic columns, and one for each mark that some box has, and for a model's scores."""
    marks = [mark for mark in _MARKS if any(getattr(box, mark) for image in images for box in image.boxes)]
    scores = ["score"] if any(image.instances.scores is not None for image in images) else []
    return {TABLE_NAME: table_with_columns(images, (*COLUMNS, *marks, *scores))}


def write_classes(images: Sequence[Annotated], classes: Sequence[str] = ()) -> dict[str, bytes]:
    return {TABLE_NAME: table_with_columns(images, ("filename", "class"))}


def write_label_lists(images: Sequence[Annotated], classes: Sequence[str] = ()) -> dict[str, bytes]:
    """A JSON list for each image, so that a name may hold any character."""
    return {TABLE_NAME: table_with_columns(images, ("filename", LABEL_LIST))}


def table_with_columns(images: Sequence[Annotated], columns: Sequence[str] = COLUMNS) -> bytes:
    """A row for each box. An image without boxes gets one row with no corners."""
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, columns, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for image in images:
        width, height = image.size or (0, 0)
        image_cells = {"filename": guard(image.name), "width": _number_cell(width), "height": _number_cell(height)}
        for box, score in image.scored_boxes:
            corners = dict(zip(CORNERS, map(_number_cell, box.xyxy), strict=True))
            marks = {mark: str(int(getattr(box, mark))) for mark in _MARKS}
            writer.writerow(image_cells | {"class": guard(box.label), "score": score} | corners | marks)
        if not image.has_boxes:
            listed = json.dumps(image.labels, ensure_ascii=False)
            writer.writerow(image_cells | {"class": guard("".join(image.labels)), LABEL_LIST: listed})
    return buffer.getvalue().encode(errors="backslashreplace")


def _number_cell(value: float) -> str:
    """Whole numbers have no decimals, as the classic scripts expect."""
    return str(int(value)) if value == int(value) else str(value)

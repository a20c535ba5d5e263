"""The rows of Vertex AI's and AutoML's import CSV, which has no header.

[ML_USE],PATH,[LABEL...]                                    for classification
[ML_USE],PATH,[LABEL],X_MIN,Y_MIN,,,X_MAX,Y_MAX,,           for detection, or with all four corners
"""

import re

from shardline.dataset.formats.tables.cells import find_header, first_image_row, first_rows, is_image_name

_ML_USE = re.compile(r"(?i)train(ing)?|validat(e|ion)|test|unassigned|")
_COORDINATE = re.compile(r"-?\d*[.,]?\d*(e-?\d+)?", re.IGNORECASE)
BOX_CELLS = 8
_FEWEST_BOX_CELLS = 6  # the last corner may be cut off with the empty cells


def divided(cells: list[str]) -> tuple[str, str, list[str]] | None:
    """A row's use, its image and the cells that follow. None for a row that names no image there."""
    if cells and is_image_name(cells[0]):
        return "", cells[0], cells[1:]
    if len(cells) > 1 and is_image_name(cells[1]):
        return cells[0], cells[1], cells[2:]
    return None


def has_box_cells(after_image: list[str]) -> bool:
    coordinates = after_image[1:]
    return len(coordinates) >= _FEWEST_BOX_CELLS and all(map(_COORDINATE.fullmatch, coordinates[:2]))


def is_vertex_table(head: str) -> bool:
    start = first_image_row(head)
    if not start or find_header(head):
        return False
    return any(map(_is_vertex_row, first_rows(head, start)))


def _is_vertex_row(cells: list[str]) -> bool:
    """TensorFlow Lite's Model Maker has the same rows with local paths."""
    if not (parts := divided(cells)):
        return False
    use, image, after_image = parts
    in_bucket = image.startswith("gs://")
    if not (in_bucket or _ML_USE.fullmatch(use)) or not any(after_image):
        return False
    if has_box_cells(after_image) and any(after_image[1:3]):
        return bool(use) or in_bucket or after_image[3:5] == ["", ""]
    is_box_of_another_order = sum(bool(cell and _COORDINATE.fullmatch(cell)) for cell in after_image) >= 4
    return (bool(use) or in_bucket) and not is_box_of_another_order

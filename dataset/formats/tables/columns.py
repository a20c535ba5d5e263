"""What the headings of a table mean."""

import re

CORNERS = ("xmin", "ymin", "xmax", "ymax")
FOUR_POINTS = (*CORNERS, "x3", "y3", "x4", "y4")  # x1, y1, x2 and y2 are headings of the corners
# Any one of these makes a table one of boxes. `x` and `y` do so only together with a size.
BOX_COLUMNS = frozenset({*CORNERS, "bbox", "centre_x"})
LABEL_LIST = "label_list"  # a table with this heading is multi-label, however few images have several classes

# The headings of each column, best first, without case, spaces and punctuation.
_HEADINGS = {
    "filename": (
        "filename imagename imagepath filepath image file path imageid frame "
        "imagefile imagefilename imageurl images filenames filepaths img imgname imgpath imgid fname photo url id"
    ),
    "width": "width imagewidth imgwidth",
    "height": "height imageheight imgheight",
    "class": (
        "class classname label labelname category name classid "
        "categoryname labels classes species categoryid labelid target labellist"
    ),
    "xmin": "xmin x1",
    "ymin": "ymin y1",
    "xmax": "xmax x2",
    "ymax": "ymax y2",
    "x3": "x3",
    "y3": "y3",
    "x4": "x4",
    "y4": "y4",
    "x": "x left bboxx boxx bboxleft",
    "y": "y top bboxy boxy bboxtop",
    "centre_x": "xcenter xcentre centerx centrex cx xc",
    "centre_y": "ycenter ycentre centery centrey cy yc",
    "box_width": "boxwidth bboxwidth boxw bboxw w",
    "box_height": "boxheight bboxheight boxh bboxh h",
    "bbox": "bbox boundingbox box bboxes boxes bboxxywh bboxxyxy bboxcxcywh",
    "rotation": "rotation angle theta rotationangle rot",
    "score": "score confidence probability conf prob",
    "difficult": "difficult",
    "crowd": "crowd iscrowd isgroupof",
    "split": "split",
    "other_split": "set subset datasplit dataset partition usage phase mluse",  # if its values name splits
    "is_eval": "isvalid isval",
}
_COLUMN_HEADINGS = {column: headings.split() for column, headings in _HEADINGS.items()}


def plain(heading: str) -> str:
    """A heading without its case, its punctuation and any unit in brackets."""
    return re.sub(r"\([^()]*\)|\[[^\[\]]*\]|[\W_]", "", heading.lower())


def is_heading_of(column: str, heading: str) -> bool:
    return plain(heading) in _COLUMN_HEADINGS[column]


def known_columns(headings: list[str]) -> dict[str, int]:
    """The position of each column that the headings name."""
    cells = [plain(heading) for heading in headings]
    columns = {}
    for column, choices in _COLUMN_HEADINGS.items():
        if present := [heading for heading in choices if heading in cells]:
            columns[column] = cells.index(present[0])
    return columns


def holds_boxes(columns: dict[str, int]) -> bool:
    has_size = "box_width" in columns or "width" in columns
    return bool(columns.keys() & BOX_COLUMNS) or ("x" in columns and "y" in columns and has_size)


def position_of(heading: str | None, headings: list[str]) -> int | None:
    """The column that a setting names: as it is spelled, or else apart from case and punctuation."""
    if not heading:
        return None
    if heading in headings:
        return headings.index(heading)
    return next((position for position, other in enumerate(headings) if other and plain(other) == plain(heading)), None)

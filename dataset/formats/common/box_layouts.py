"""What a box's four numbers mean where the files do not say. All boxes together decide, by which way they fit."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from shardline.core.data.sources import READ_ERRORS, read_source
from shardline.core.errors import bad_input
from shardline.core.images import UnreadableImage, open_image, orientation_of
from shardline.core.text.display import counted
from shardline.dataset.annotations import Annotated, Findings, RawBox
from shardline.dataset.files.data_files import DataFiles

Layout = Literal["xywh", "xyxy", "cxcywh"]

_DESCRIPTIONS: dict[Layout, str] = {
    "xywh": "left, top, width and height",
    "xyxy": "two corners",
    "cxcywh": "centre, width and height",
}
_LARGEST_FRACTION = 1.1
_OVERHANG = 0.02  # of a side, by which a box may pass the edge and still fit
_USUAL_MISFITS = 0.1  # the share of boxes that may not fit in the usual layout
_OTHER_MISFITS = 0.02  # and in another, which has more to prove
_MOST_IMAGES_OPENED = 300
_SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations
_UNKNOWN_SIZE = (float("inf"), float("inf"))


class Convention(NamedTuple):
    usual: Layout
    others: tuple[Layout, ...]  # that are also found in such files
    documented: bool = True  # so that the usual one stands where another fits as well


UNDOCUMENTED = Convention(usual="xywh", others=("xyxy", "cxcywh"), documented=False)


def only(layout: Layout) -> Convention:
    return Convention(layout, others=())


def named_in(heading: str) -> Convention | None:
    """As in `bbox_xyxy`."""
    letters = re.sub(r"[^a-z]", "", heading.lower())
    return next((only(layout) for layout in _DESCRIPTIONS if layout in letters), None)


def convert_to_corners(files: DataFiles, images: list[Annotated], convention: Convention, findings: Findings) -> None:
    """Each box holds its four numbers as they were written, and gets its corners in their place."""
    with_boxes = [image for image in images if image.boxes]
    if not with_boxes:
        return
    in_fractions = all(max(box.corners) <= _LARGEST_FRACTION for image in with_boxes for box in image.boxes)
    if not convention.others:
        layout = convention.usual
    elif files.settings.box_layout != "auto":
        layout = files.settings.box_layout
    else:
        layout = _decide(files, with_boxes, convention, in_fractions, findings)
    for image in with_boxes:
        image.boxes = [_with_corners(box, layout) for box in image.boxes]
        if layout != "xyxy":
            image.layout = "corner and size" if layout == "xywh" else "centre and size"
        if in_fractions:
            image.units = "fractions"


def _with_corners(box: RawBox, layout: Layout) -> RawBox:
    if layout == "xyxy":
        return box
    x, y, width, height = box.corners
    if layout == "cxcywh":
        x -= width / 2
        y -= height / 2
    return box._replace(xmin=x, ymin=y, xmax=x + width, ymax=y + height)


def _decide(
    files: DataFiles, images: list[Annotated], convention: Convention, in_fractions: bool, findings: Findings
) -> Layout:
    usual = convention.usual
    sizes = [(1.0, 1.0)] * len(images) if in_fractions else _sizes(images)
    misfits = {layout: _count_misfits(images, sizes, layout) for layout in (usual, *convention.others)}
    total = sum(len(image.boxes) for image in images)
    fitting = [layout for layout in convention.others if misfits[layout] <= _OTHER_MISFITS * total]
    rivals = [layout for layout in fitting if misfits[layout] <= misfits[usual]]
    origin = images[0].origin

    usual_fits = misfits[usual] <= max(1, _USUAL_MISFITS * total)
    # Boxes that keep clear of the edges fit from a corner and from their centre alike. Pixels are seldom centres
    # unless the format says so, but fractions are as often as not.
    if usual_fits and usual == "cxcywh":
        return usual
    if not in_fractions and ("xywh" in rivals or (usual_fits and usual == "xywh")):
        rivals = [layout for layout in rivals if layout != "cxcywh"]
    if not rivals:
        return usual  # if it does not fit either, the check of the boxes refuses the data
    if not usual_fits and len(rivals) == 1:
        message = f"{misfits[usual]:,} of {counted(total, 'box')} do not fit as {_DESCRIPTIONS[usual]}"
        findings.repaired("box_layout", origin, f"{message}; all are read as {_DESCRIPTIONS[rivals[0]]}")
        return rivals[0]
    if usual_fits and convention.documented and not (in_fractions and "cxcywh" in rivals):
        message = f"the boxes are read as {_DESCRIPTIONS[usual]}, but they also fit as {_DESCRIPTIONS[rivals[0]]}"
        findings.warn("box_layout", origin, f"{message}; if that is meant, set data.box_layout={rivals[0]}")
        return usual
    first, second, *_ = [usual, *rivals] if usual_fits else rivals
    cause = f"the boxes fit their images both as {_DESCRIPTIONS[first]} and as {_DESCRIPTIONS[second]}"
    raise bad_input(files.where(origin), cause, f"Say which with --set data.box_layout={first} or {second}.")


def _count_misfits(images: list[Annotated], sizes: Sequence[tuple[float, float]], layout: Layout) -> int:
    count = 0
    for image, (width, height) in zip(images, sizes, strict=True):
        for box in image.boxes:
            xmin, ymin, xmax, ymax = _with_corners(box, layout).corners
            if not (_fits(xmin, xmax, width) and _fits(ymin, ymax, height)):
                count += 1
    return count


def _fits(low: float, high: float, side: float) -> bool:
    slack = _OVERHANG * min(side, 2 * abs(high))  # the side may be unknown
    return -slack <= low < high <= side + slack


def _sizes(images: list[Annotated]) -> list[tuple[float, float]]:
    """Each image's width and height: as annotated, or for some that are spread over the data, from the image itself."""
    step = 1 + len(images) // _MOST_IMAGES_OPENED
    sizes = []
    for position, image in enumerate(images):
        if image.size and min(image.size) > 0:
            sizes.append(image.size)
        else:
            sizes.append(_measured(image) if position % step == 0 else _UNKNOWN_SIZE)
    return sizes


def _measured(image: Annotated) -> tuple[float, float]:
    try:
        opened = open_image(read_source(image.source))
    except (UnreadableImage, *READ_ERRORS):
        return _UNKNOWN_SIZE
    if orientation_of(opened) in _SIDEWAYS:  # its boxes may have been drawn before or after it was turned
        return max(opened.size), max(opened.size)
    return opened.size

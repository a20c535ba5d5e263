"""What a box's four numbers mean where the files do not say. All boxes together decide, by which way they fit."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shardline.core.data.sources import READ_ERRORS, read_source
from shardline.core.errors import bad_input
from shardline.core.images import UnreadableImage, open_image, orientation_of
from shardline.core.text.display import counted
from shardline.dataset.annotations import Annotated, BoxLayout, Findings
from shardline.dataset.files.data_files import DataFiles

MEANINGS: dict[BoxLayout, str] = {
    "xyxy": "two corners",
    "xywh": "a corner, a width and a height",
    "cxcywh": "a centre, a width and a height",
}

_DESCRIPTIONS: dict[BoxLayout, str] = {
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
    usual: BoxLayout
    others: tuple[BoxLayout, ...]  # that are also found in such files
    documented: bool = True  # so that the usual one stands where another fits as well


UNDOCUMENTED = Convention(usual="xywh", others=("xyxy", "cxcywh"), documented=False)


def only(layout: BoxLayout) -> Convention:
    return Convention(layout, others=())


def named_in(heading: str) -> Convention | None:
    """As in `bbox_xyxy`."""
    letters = re.sub(r"[^a-z]", "", heading.lower())
    return next((only(layout) for layout in _DESCRIPTIONS if layout in letters), None)


def convert_to_corners(files: DataFiles, images: list[Annotated], convention: Convention, findings: Findings) -> None:
    """Each box holds its four numbers as they were written, and gets its corners in their place."""
    with_boxes = [image for image in images if image.has_boxes]
    if not with_boxes:
        return
    in_fractions = all(image.instances.corners.max() <= _LARGEST_FRACTION for image in with_boxes)
    if not convention.others:
        layout = convention.usual
    elif files.settings.box_layout != "auto":
        layout = files.settings.box_layout
    else:
        layout = _decide(files, with_boxes, convention, in_fractions, findings)
    for image in with_boxes:
        stated = image.instances
        image.instances = replace(stated, boxes=as_corners(stated.corners, layout))
        image.layout = layout
        if in_fractions:
            image.units = "fractions"


@np.errstate(all="ignore")  # a later check refuses the boxes whose numbers overflow
def as_corners(values: np.ndarray, layout: BoxLayout) -> np.ndarray:
    if layout == "xyxy":
        return values
    point, size = values[:, :2], values[:, 2:]
    low = point if layout == "xywh" else point - size / 2
    return np.hstack([low, low + size])


def as_stated(corners: np.ndarray, layout: BoxLayout) -> np.ndarray:
    """The reverse of `as_corners`."""
    if layout == "xyxy":
        return corners
    low, high = np.hsplit(corners, 2)
    return np.hstack([low if layout == "xywh" else (low + high) / 2, high - low])


def _decide(
    files: DataFiles, images: list[Annotated], convention: Convention, in_fractions: bool, findings: Findings
) -> BoxLayout:
    usual = convention.usual
    sizes = [(1.0, 1.0)] * len(images) if in_fractions else _sizes(images)
    values = [image.instances.corners for image in images]
    sides = np.repeat(np.array(sizes)[:, ::-1], list(map(len, values)), axis=0)
    stated = np.concatenate(values)
    misfits = {layout: _count_misfits(as_corners(stated, layout), sides) for layout in (usual, *convention.others)}
    total = len(stated)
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


@np.errstate(all="ignore")
def _count_misfits(corners: np.ndarray, sides: np.ndarray) -> int:
    low, high = np.hsplit(corners, 2)
    slack = _OVERHANG * np.minimum(sides, 2 * abs(high))  # a side may be unknown
    fits = (-slack <= low) & (low < high) & (high <= sides + slack)
    return int((~fits.all(axis=1)).sum())


def _sizes(images: list[Annotated]) -> list[tuple[float, float]]:
    """Each image's width and height: as annotated, or for some that are spread over the data, from the image itself."""
    step = 1 + len(images) // _MOST_IMAGES_OPENED
    return [
        image.known_size or (_measured(image) if position % step == 0 else _UNKNOWN_SIZE)
        for position, image in enumerate(images)
    ]


def _measured(image: Annotated) -> tuple[float, float]:
    try:
        opened = open_image(read_source(image.source))
    except (UnreadableImage, *READ_ERRORS):
        return _UNKNOWN_SIZE
    if orientation_of(opened) in _SIDEWAYS:  # its boxes may have been drawn before or after it was turned
        return max(opened.size), max(opened.size)
    return opened.size

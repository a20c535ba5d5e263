"""Judge how boxes were read from all of them together. Clipping them one by one would hide a wrong reading."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shardline.core.data.instances import SWAP_AXES
from shardline.core.errors import bad_input
from shardline.dataset.annotations import Annotated, BoxLayout
from shardline.dataset.checks.inspection import ImageFacts
from shardline.dataset.checks.repairs import frame_of, settle_frames
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.formats.common.box_layouts import MEANINGS, as_corners, as_stated

_FEWEST_MISFITS = 3
_OVERHANG = 0.02  # of a side; a hand that drags a box to the edge overshoots by less
_OVERHANG_PIXELS = 2.0
_NEARLY_ALL = 0.98
_CHUNK = 2000  # images whose corners are in memory at a time
_VALUES: dict[BoxLayout, str] = {
    "xyxy": "[xmin, ymin, xmax, ymax]",
    "xywh": "[x, y, width, height]",
    "cxcywh": "[centre x, centre y, width, height]",
}


def fractional_images(images: list[Annotated]) -> set[str]:
    """The images whose corners should be pixels but are shares of a side.

    A box around a whole image, 0 0 1 1, does not show that itself, so it goes with the other images of its file.
    """
    fractional = set()
    for batch in _batches([image for image in images if image.units == "pixels" and image.has_boxes]):
        small = [image for image in batch if _are_shares(image.instances.corners)]
        clear = [image for image in small if (image.instances.corners % 1).any()]
        is_convention = bool(clear) and len(small) > len(batch) / 2
        fractional |= {image.name for image in (small if is_convention else clear)}
    return fractional


def _are_shares(corners: np.ndarray) -> bool:
    return bool(corners.max() <= 1.1 and corners.min() >= -0.1)


def _batches(images: list[Annotated]) -> list[list[Annotated]]:
    """The images that one tool probably wrote at one time: those of one file, or of one folder of files."""
    images_per_file = Counter(image.origin for image in images)
    batches = defaultdict(list)
    for image in images:
        where = image.origin if images_per_file[image.origin] > 1 else posixpath.dirname(image.origin)
        batches[where, image.layout].append(image)
    return list(batches.values())


class _Boxes(NamedTuple):
    """The boxes of some images of one batch, with a row for each."""

    corners: np.ndarray  # as read
    frames: np.ndarray  # the height and width to fit in
    slack: np.ndarray  # how far a box may pass those

    def faults(self, corners: np.ndarray) -> np.ndarray:
        """Three flags for each box, if it had these corners: whether it is outside, swapped and empty."""
        first, second = np.hsplit(corners, 2)
        outside = (np.minimum(first, second) < -self.slack) | (np.maximum(first, second) > self.frames + self.slack)
        return np.asarray(np.any([outside, first > second, first == second], axis=2))


class _Judged(NamedTuple):
    """One batch, with two flags for each of its boxes."""

    images: list[Annotated]
    misfits: np.ndarray  # outside or swapped, and not empty
    unusable: np.ndarray  # outside or empty


def refuse_misread_boxes(
    files: DataFiles, images: list[Annotated], inspected: Sequence[ImageFacts], in_fractions: set[str]
) -> None:
    """Refuse the data if more than data.max_repaired of the boxes do not fit, and name the likely cause.

    It first settles which way round the photos with an EXIF rotation were labelled.
    """
    pairs = zip(images, inspected, strict=True)
    turned = {image.name: facts._replace(thumbnail=b"") for image, facts in pairs if facts.transposed}
    for same_tool in _batches(images) if turned else ():
        settle_frames([(image, turned[image.name]) for image in same_tool if image.name in turned])
    allowed = files.settings.max_repaired
    framed: dict[str, tuple[int, ...]] = {}
    for image, facts in zip(images, inspected, strict=True):
        if image.has_boxes and (frame := frame_of(image, facts, image.name in in_fractions)):
            framed[image.name] = (*reversed(frame), facts.height, facts.width)
    batches = [_judge(batch, framed) for batch in _batches([image for image in images if image.name in framed])]
    if not batches:
        return
    total = sum(len(batch.misfits) for batch in batches)
    escape = f"If the boxes are right as they are, raise data.max_repaired (now {allowed:g})."

    def are_many(count: int, among: int) -> bool:
        return count >= _FEWEST_MISFITS and count > allowed * among

    many_overall = are_many(sum(batch.misfits.sum() for batch in batches), total)
    for batch in batches:
        flags = batch.misfits
        count = int(flags.sum())
        # One folder among many may be unlucky, so alone it must be worse.
        suspect = count > 0 if many_overall else count >= 2 * _FEWEST_MISFITS and are_many(count // 2, len(flags))
        layout = batch.images[0].layout
        if suspect and (meaning := _better_reading(_boxes_of(batch.images, framed), layout)):
            cause = f"{count:,} of {len(flags):,} boxes do not fit their images, but would as {meaning}"
            fix = f"Write each box as {_VALUES[layout]}. {escape}"
            raise bad_input(files.where(_first_origin(batch, flags)), cause, fix)

    count = sum(int(batch.unusable.sum()) for batch in batches)
    if are_many(count, total):
        worst = max(batches, key=lambda batch: batch.unusable.sum())
        cause = (
            f"{count:,} of {total:,} boxes are empty or reach well past the edge. They may be turned boxes or "
            "keypoints, have their values in another order or unit, or belong to images of another size"
        )
        raise bad_input(files.where(_first_origin(worst, worst.unusable)), cause, f"Export the labels again. {escape}")


def _judge(images: list[Annotated], framed: dict[str, tuple[int, ...]]) -> _Judged:
    chunks = (_boxes_of(images[start : start + _CHUNK], framed) for start in range(0, len(images), _CHUNK))
    outside, swapped, empty = np.hstack([boxes.faults(boxes.corners) for boxes in chunks])
    return _Judged(images, (outside | swapped) & ~empty, outside | empty)


def _boxes_of(images: list[Annotated], framed: dict[str, tuple[int, ...]]) -> _Boxes:
    by_image = [image.instances.corners for image in images]
    corners = np.concatenate(by_image)
    counts = list(map(len, by_image))
    sides = np.repeat(np.array([framed[image.name] for image in images], float), counts, axis=0)
    frames = sides[:, :2]
    pixel = frames.max(axis=1, keepdims=True) / sides[:, 2:].max(axis=1, keepdims=True)
    slack = np.maximum(_OVERHANG * frames, _OVERHANG_PIXELS * pixel)
    return _Boxes(corners.clip(-1e12, 1e12, out=corners), frames, slack)  # so that no sum of them overflows


def _first_origin(batch: _Judged, flags: np.ndarray) -> str:
    ends = np.cumsum([len(image.instances) for image in batch.images])
    return batch.images[int(np.searchsorted(ends, flags.argmax(), side="right"))].origin


def _better_reading(boxes: _Boxes, layout: BoxLayout) -> str:
    """What the four values would have to mean for nearly all boxes to fit. Empty if nothing makes them."""
    values = as_stated(boxes.corners, layout)
    readings = {meaning: as_corners(values, other) for other, meaning in MEANINGS.items() if other != layout}
    readings["the same values with x and y exchanged"] = as_corners(values[:, SWAP_AXES], layout)
    readings["corners in the order xmin, xmax, ymin, ymax"] = values[:, [3, 1, 2, 0]]
    fits = {meaning: ~boxes.faults(corners).any(axis=0) for meaning, corners in readings.items()}
    return ", or as ".join([meaning for meaning in readings if fits[meaning].mean() >= _NEARLY_ALL][:2])

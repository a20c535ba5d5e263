"""Check an annotation against its image: repair what is unambiguous, and skip the image otherwise."""

import math
from collections import defaultdict
from dataclasses import replace
from itertools import compress

import numpy as np

from shardline.core.data.dataset import Example
from shardline.core.data.instances import SWAP_AXES, Box, Instances
from shardline.core.data.masks import Outline, Size, mask_column
from shardline.core.text.display import quoted
from shardline.dataset import limits
from shardline.dataset.annotations import Annotated, Findings, Unusable, unreadable
from shardline.dataset.checks.inspection import ImageFacts
from shardline.dataset.checks.mask_repairs import fitted_mask, turned_mask

_MODES = {"L": "grey", "1": "black and white", "P": "palette", "CMYK": "CMYK", "RGBA": "alpha", "LA": "grey and alpha"}
_FORMAT_OF_SUFFIX = {
    "jpg": "JPEG",
    "jpeg": "JPEG",
    "png": "PNG",
    "bmp": "BMP",
    "gif": "GIF",
    "webp": "WEBP",
    "heic": "HEIF",
    "avif": "AVIF",
}
_ROUNDING = 1e-4  # how far past the edge a box may reach unreported, as a share of the side
_CLEARLY_OUTSIDE = 0.03  # of the longer side; a hand overshoots by less
_THINNEST = 1e-6  # a thinner box has no area in the 32-bit floats of a record
_DARK_SHARE = 1 / 16  # of the white level: an image that stays below it keeps 4 of its 8 bits
_SAME_DECIMALS = 4  # of a side, in which a copy agrees with its box however it was rounded
_MASK_SLACK = 2.0  # pixels by which a box may miss the ends of its mask unreported
_MIRRORED_IN_X = (2, 3, 6, 7)  # EXIF orientations
_MIRRORED_IN_Y = (3, 4, 7, 8)


def note_conversions(name: str, facts: ImageFacts, findings: Findings) -> None:
    """Report an image whose suffix is wrong, or whose colours are not 8-bit RGB."""
    actual = "JPEG" if facts.format == "MPO" else facts.format
    suffix = name.rpartition(".")[2].lower()
    if _FORMAT_OF_SUFFIX.get(suffix, actual) != actual:
        findings.repaired("wrong_extension", name, f"is a {actual} picture; read as one")
    if facts.mode != "RGB":
        kind = "16-bit or deeper" if facts.mode.startswith(("I", "F")) else _MODES.get(facts.mode, facts.mode)
        findings.repaired("colour_mode", name, f"{kind} picture; read as 8-bit RGB")


def share_white_level(examples: list[Example], findings: Findings) -> None:
    """Give all images of more than 8 bits the highest of their white levels, so that equal values look equal."""
    own_levels = {index: example.white_level for index, example in enumerate(examples) if example.white_level}
    if not own_levels:
        return
    white_level = max(own_levels.values())
    brightest = [examples[index].name for index, level in own_levels.items() if level == white_level]
    dark = sum(level <= white_level * _DARK_SHARE for level in own_levels.values())
    if dark > len(own_levels) / 2:
        cause = f"it sets white at {white_level:,g}, which leaves {dark:,} of {len(own_levels):,} images nearly black"
        for name in brightest:
            findings.warn("mixed_bit_depth", name, f"{cause}; scale all images to one range")
    for index in own_levels:
        examples[index] = examples[index]._replace(white_level=white_level)


def upright_instances(image: Annotated, facts: ImageFacts, in_fractions: bool, findings: Findings) -> Instances:
    """With boxes in 0–1 of the upright image. `in_fractions`: they are in 0–1 already, though they should be pixels."""
    instances = image.instances
    stated = instances.rows()
    if len(stated) > limits.MAX_BOXES_PER_IMAGE:
        cause = f"it has {len(stated):,} boxes, more than the limit of {limits.MAX_BOXES_PER_IMAGE:,}"
        raise Unusable("too_many_boxes", cause)
    if not all(math.isfinite(sum(box.xyxy)) for box in stated):
        raise unreadable(f"a box in {image.origin} has numbers too large to compute with")
    stored = _in_stored_frame(image, facts, findings)
    if facts.orientation != 1:
        message = "turned upright"
        if stated:
            message += "; boxes turned with it" if stored else "; boxes taken as drawn on the upright picture"
        findings.repaired("exif_rotation", image.name, message)

    if in_fractions:
        findings.repaired("box_fractions", image.name, "all corners lie in 0–1; read as shares of the picture's sides")
    if not stated:
        return instances
    width, height = _frame_size(image, facts, stored, in_fractions)
    shares = replace(instances, boxes=instances.corners / (height, width, height, width))
    distinct = _distinct_rows(stated, shares.corners, image.name, findings)
    fitted, kept = _fitted([stated[row] for row in distinct], shares[distinct], image.name, findings)
    if not fitted and any(box.has_area for box in stated):
        raise Unusable("boxes_outside", f"every box in {image.origin} lies outside the picture")
    if not fitted:  # kept, it would teach that its objects are background
        raise Unusable("boxes_without_area", f"no box in {image.origin} has an area")
    if fitted.masks is not None:
        size = (facts.width, facts.height) if stored and facts.transposed else (facts.height, facts.width)
        pairs = zip(kept, fitted.rows(), strict=True)
        fitted = Instances.of(_with_fitted_mask(*pair, (height, width), size, image.name, findings) for pair in pairs)
    return _turned(fitted, facts) if stored else fitted


def _with_fitted_mask(stated: Box, box: Box, frame: tuple[int, int], size: Size, name: str, findings: Findings) -> Box:
    if box.mask is None:
        return box
    try:
        mask, corners = fitted_mask(box.mask, box[:4], frame, size)
    except ValueError as cause:
        findings.warn("unusable_mask", name, f"the mask of {_described(stated)} is left out: {cause}")
        return box._replace(mask=None)
    if isinstance(mask, Outline) and isinstance(box.mask, Outline) and len(mask.polygons) < len(box.mask.polygons):
        findings.repaired("empty_polygon", name, f"a part of the mask of {_described(stated)} has no area; dropped")
    if (np.abs(np.subtract(corners, box[:4])) * (size * 2)).max() > _MASK_SLACK:
        findings.repaired("box_off_mask", name, f"{_described(stated)} does not fit its mask; made to")
    return Box._make((*corners, box.label, box.difficult, box.crowd, mask))


def _distinct_rows(stated: list[Box], shares: np.ndarray, name: str, findings: Findings) -> list[int]:
    """A doubled box would count as a miss in every score, since one detection can match only one of the two."""
    alike = defaultdict(list)
    for row, (box, corners) in enumerate(zip(stated, shares.tolist(), strict=True)):
        alike[*box[4:], *(round(share, _SAME_DECIMALS) for share in corners)].append(row)
    for rows in alike.values():
        if len(rows) > 1:
            message = f"{_described(stated[rows[0]])} is there {len(rows):,} times; kept once"
            findings.repaired("repeated_box", name, message)
    return [rows[0] for rows in alike.values()]


def frame_of(image: Annotated, facts: ImageFacts, in_fractions: bool) -> tuple[int, int] | None:
    """The width and height that the boxes should fit in. None if the image is unusable whatever its boxes are."""
    if facts.fault:
        return None
    try:
        return _frame_size(image, facts, _in_stored_frame(image, facts, Findings()), in_fractions)
    except Unusable:
        return None


def _frame_size(image: Annotated, facts: ImageFacts, stored: bool, in_fractions: bool) -> tuple[int, int]:
    """The width and height of the image that the boxes were drawn on, in the units of the boxes."""
    if image.units != "pixels" or in_fractions:
        return 1, 1
    if stored and facts.transposed:
        return facts.height, facts.width
    return facts.width, facts.height


def _in_stored_frame(image: Annotated, facts: ImageFacts, findings: Findings) -> bool:
    """Whether the boxes were drawn before EXIF rotation. Only a quarter turn shows in the annotated size."""
    upright = (facts.width, facts.height)
    sideways = (facts.height, facts.width)
    turned = facts.transposed and facts.width != facts.height
    if size := image.known_size:
        if size == upright:
            return not turned and image.units == "stored fractions"
        if turned and size == sideways:
            return True
        if image.units == "pixels":
            sizes = f"{size[0]:g}×{size[1]:g}, but the picture is {facts.width}×{facts.height}"
            raise Unusable("wrong_size", f"{image.origin} gives its size as {sizes}")
    elif image.size:
        findings.repaired("missing_size", image.name, f"annotated without a size; it is {facts.width}×{facts.height}")
    if image.units != "pixels":
        return image.units == "stored fractions"
    return turned and not _all_inside(image, *upright) and _all_inside(image, *sideways)


def settle_frames(batch: list[tuple[Annotated, ImageFacts]]) -> None:
    """Give photos with an EXIF quarter turn the size of the picture that their boxes were drawn on.

    One tool treats all its photos alike, so a box that fits only one way round speaks for the whole batch.
    """
    # Some tools give the stored size, although they show the photo upright.
    in_pixels = [(image, facts) for image, facts in batch if image.units == "pixels"]
    turned = [(image, facts) for image, facts in in_pixels if image.known_size in (None, (facts.height, facts.width))]
    upright = stored = False
    for image, facts in turned:
        slack = _CLEARLY_OUTSIDE * max(facts.width, facts.height)
        fits_upright = _all_inside(image, facts.width + slack, facts.height + slack)
        fits_stored = _all_inside(image, facts.height + slack, facts.width + slack)
        upright |= not fits_stored and _all_inside(image, facts.width, facts.height)
        stored |= not fits_upright and _all_inside(image, facts.height, facts.width)
    for image, facts in turned:
        if not stored and (upright or image.drawn_upright):
            image.size = (facts.width, facts.height)
        elif stored and not upright:
            image.size = (facts.height, facts.width)


def _all_inside(image: Annotated, width: float, height: float) -> bool:
    return bool((image.instances.corners <= np.tile((height + 1, width + 1), 2)).all())


def _fitted(stated: list[Box], shares: Instances, name: str, findings: Findings) -> tuple[Instances, list[Box]]:
    """The boxes of which something is left with their corners in order and inside the image, and those as stated."""
    ordered = np.sort(shares.corners.reshape(-1, 2, 2), axis=1, kind="stable").reshape(-1, 4)
    fitted = replace(shares, boxes=ordered).clipped()
    is_left = fitted.sizes.min(axis=1) >= _THINNEST
    for box, corners, is_kept in zip(stated, ordered.tolist(), is_left.tolist(), strict=True):
        if not is_kept:
            cause = "has no area inside the picture" if box.has_area else "has no area"
            findings.repaired("empty_box", name, f"{_described(box)} {cause}; dropped")
            continue
        if box.xmin > box.xmax or box.ymin > box.ymax:
            findings.repaired("swapped_corners", name, f"{_described(box)} has its corners swapped")
        if min(corners) < -_ROUNDING or max(corners) > 1 + _ROUNDING:
            findings.repaired("box_past_edge", name, f"{_described(box)} reaches past the edge; clipped")
    return fitted[is_left], list(compress(stated, is_left))


def _described(box: Box) -> str:
    return f"the {quoted(box.label)} box ({box.xmin:g}, {box.ymin:g}, {box.xmax:g}, {box.ymax:g})"


def _turned(instances: Instances, facts: ImageFacts) -> Instances:
    """Every EXIF orientation is a transposition or none, followed by mirrorings."""
    corners = instances.corners[:, SWAP_AXES] if facts.transposed else instances.corners
    mirrored = [facts.orientation in _MIRRORED_IN_Y, facts.orientation in _MIRRORED_IN_X]
    if instances.masks is not None and facts.orientation != 1:
        masks = [turned_mask(mask, facts.transposed, mirrored) for mask in instances.masks]
        instances = replace(instances, masks=mask_column(masks))
    return replace(instances, boxes=np.where(2 * mirrored, 1 - np.roll(corners, 2, axis=1), corners))

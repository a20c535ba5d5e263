"""Hold an annotation against its picture: repair what is unambiguous, and distrust the rest."""

from shardline.core.text.strings import quoted
from shardline.dataset import limits
from shardline.dataset.annotations import Annotated, Findings, RawBox, Untrusted
from shardline.dataset.checks.inspection import ImageFacts

_MODES = {"L": "grey", "1": "black and white", "P": "palette", "CMYK": "CMYK", "RGBA": "alpha", "LA": "grey and alpha"}
_FORMAT_OF_SUFFIX = {"jpg": "JPEG", "jpeg": "JPEG", "png": "PNG", "bmp": "BMP", "gif": "GIF", "webp": "WEBP"}
_ROUNDING = 1e-4  # how far past the edge a box may reach unreported, as a share of the side


def note_picture(name: str, facts: ImageFacts, findings: Findings) -> None:
    actual = "JPEG" if facts.format == "MPO" else facts.format
    if _FORMAT_OF_SUFFIX.get(name.rpartition(".")[2].lower(), actual) != actual:
        findings.repaired("wrong_extension", name, f"is a {actual} picture; read as one")
    if facts.mode != "RGB":
        kind = "16-bit or deeper" if facts.mode[0] in "IF" else _MODES.get(facts.mode, facts.mode)
        findings.repaired("colour_mode", name, f"{kind} picture; read as 8-bit RGB")


def upright_boxes(image: Annotated, facts: ImageFacts, findings: Findings) -> list[RawBox]:
    """The boxes in 0–1 of the upright picture."""
    if len(image.boxes) > limits.MAX_BOXES_PER_IMAGE:
        cause = f"it has {len(image.boxes):,} boxes, more than the limit of {limits.MAX_BOXES_PER_IMAGE:,}"
        raise Untrusted("too_many_boxes", cause)
    stored = _in_stored_frame(image, facts, findings)
    if facts.orientation != 1:
        frame = "turned with it" if stored else "taken as drawn on the upright picture"
        findings.repaired("exif_rotation", image.name, "turned upright" + (f"; boxes {frame}" if image.boxes else ""))
    width, height = (facts.height, facts.width) if stored and facts.orientation >= 5 else (facts.width, facts.height)
    if image.units != "pixels":
        width = height = 1
    elif _look_like_fractions(image.boxes):
        findings.repaired("box_fractions", image.name, "all corners lie in 0–1; read as shares of the picture's sides")
        width = height = 1
    boxes = [fitted for box in image.boxes if (fitted := _fit(box, width, height, image.name, findings))]
    if not boxes and any(box.xmin != box.xmax and box.ymin != box.ymax for box in image.boxes):
        raise Untrusted("boxes_outside", f"every box in {image.origin} lies outside the picture")
    return [_turn(box, facts.orientation) for box in boxes] if stored else boxes


def _look_like_fractions(boxes: list[RawBox]) -> bool:
    corners = [corner for box in boxes for corner in box[1:5]]
    return all(-0.1 <= corner <= 1.1 for corner in corners) and any(corner % 1 for corner in corners)


def _in_stored_frame(image: Annotated, facts: ImageFacts, findings: Findings) -> bool:
    """Whether the boxes were drawn before EXIF rotation. Only a quarter turn shows in the annotated size."""
    upright = facts.width, facts.height
    turned = facts.orientation >= 5 and facts.width != facts.height
    if image.size and min(image.size) > 0:
        if image.size == upright:
            return not turned and image.units == "stored fractions"
        if turned and image.size == upright[::-1]:
            return True
        if image.units == "pixels":
            sizes = f"{image.size[0]:g}×{image.size[1]:g}, but the picture is {facts.width}×{facts.height}"
            raise Untrusted("wrong_size", f"{image.origin} gives its size as {sizes}")
    elif image.size:
        findings.repaired("missing_size", image.name, f"annotated without a size; it is {facts.width}×{facts.height}")
    if image.units != "pixels":
        return image.units == "stored fractions"
    return turned and not _all_inside(image.boxes, *upright) and _all_inside(image.boxes, *upright[::-1])


def _all_inside(boxes: list[RawBox], width: int, height: int) -> bool:
    return all(max(box.xmin, box.xmax) <= width + 1 and max(box.ymin, box.ymax) <= height + 1 for box in boxes)


def _fit(box: RawBox, width: int, height: int, name: str, findings: Findings) -> RawBox | None:
    (xmin, xmax), (ymin, ymax) = sorted((box.xmin, box.xmax)), sorted((box.ymin, box.ymax))
    corners = xmin / width, ymin / height, xmax / width, ymax / height
    left, top, right, bottom = (min(max(corner, 0.0), 1.0) for corner in corners)
    if min(right - left, bottom - top) < 1e-6:  # records hold 32-bit floats
        cause = "has no area" if xmin == xmax or ymin == ymax else "has no area inside the picture"
        findings.repaired("empty_box", name, f"{_described(box)} {cause}; dropped")
        return None
    if (xmin, ymin) != (box.xmin, box.ymin):
        findings.repaired("swapped_corners", name, f"{_described(box)} has its corners swapped")
    if min(corners) < -_ROUNDING or max(corners) > 1 + _ROUNDING:
        findings.repaired("box_past_edge", name, f"{_described(box)} reaches past the edge; clipped")
    return RawBox(box.label, left, top, right, bottom, box.difficult, box.crowd)


def _described(box: RawBox) -> str:
    return f"the {quoted(box.label)} box ({box.xmin:g}, {box.ymin:g}, {box.xmax:g}, {box.ymax:g})"


def _turn(box: RawBox, orientation: int) -> RawBox:
    """Every EXIF orientation is a transposition or none, followed by mirrorings."""
    xmin, ymin, xmax, ymax = (box.ymin, box.xmin, box.ymax, box.xmax) if orientation >= 5 else box[1:5]
    if orientation in (2, 3, 6, 7):
        xmin, xmax = 1 - xmax, 1 - xmin
    if orientation in (3, 4, 7, 8):
        ymin, ymax = 1 - ymax, 1 - ymin
    return box._replace(xmin=xmin, ymin=ymin, xmax=xmax, ymax=ymax)

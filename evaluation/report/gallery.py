"""A gallery of images with boxes and masks, which filters by class and kind, and zooms. It can be put into any page.

The page includes report.css, has `content_security_policy()` as its policy, and holds at most one gallery.
"""

import base64
import hashlib
import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from markupsafe import Markup

from shardline.core.data.dataset import Example
from shardline.core.data.originals import read_verified
from shardline.core.images import decode_upright
from shardline.core.parallel.overlap import in_threads
from shardline.core.text.display import printable
from shardline.evaluation.report.rendering import render, svg_path
from shardline.models.sizing import Resize
from shardline.tasks.review import Mark

# The images are inside the page, so the more there are, the smaller they get. Sides are in pixels.
LARGE_IMAGES = 24  # the first ones
LARGE_SIDE = 1200
USUAL_SIDE = 640
SQUARE_PIXELS_IN_ALL = 60_000_000  # for the others together
MOST_IMAGES = 4000  # the entries after these are listed without theirs
MOST_MASKS = 20_000  # the images after these have only their boxes
LARGEST_WEBP_SIDE = 320  # WebP halves a small image's bytes, but takes too long for a large one
QUALITY = 70


class Topic(NamedTuple):
    """What the filters find an entry by."""

    kind: str
    class_name: str


@dataclass(frozen=True)
class Entry:
    example: Example
    caption: str
    topics: set[Topic]
    marks: Sequence[Mark] = ()


def gallery(entries: Sequence[Entry], legend: Mapping[str, str]) -> Markup:
    """`entries` come in the order of their importance. `legend` says what each kind of `Mark` means."""
    illustrated = entries[:MOST_IMAGES]
    side = min(USUAL_SIDE, math.isqrt(SQUARE_PIXELS_IN_ALL // max(len(illustrated), 1)))

    def thumbnail(position: int) -> str:
        return _data_url(illustrated[position].example, LARGE_SIDE if position < LARGE_IMAGES else side)

    rows = [_row(entry) for entry in entries]
    masks = 0
    for row, entry, url in zip(rows, illustrated, in_threads(thumbnail, range(len(illustrated))), strict=False):
        row["image"] = url
        row["marks"] = [_mark_row(mark, with_mask=masks < MOST_MASKS) for mark in entry.marks]
        masks += sum(mark.mask is not None for mark in entry.marks)
    return render("gallery.html", rows=rows, legend=legend, illustrated=len(illustrated), script=_script())


def content_security_policy() -> str:
    """Nothing is fetched, and no script runs but the gallery's own."""
    digest = base64.b64encode(hashlib.sha256(_script().encode()).digest()).decode()
    return f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"


def _script() -> Markup:
    return render("tags.js") + render("gallery.js") + render("zoom.js")


def _row(entry: Entry) -> dict[str, Any]:
    example = entry.example
    return {
        "name": printable(example.name),
        "caption": entry.caption,
        "topics": sorted(entry.topics),
        "aspect": round(example.width / example.height, 4),
    }


def _mark_row(mark: Mark, with_mask: bool) -> list[Any]:
    shape = [svg_path(mark.mask, mark.corners)] if mark.mask and with_mask else []
    return [mark.kind, mark.class_name, mark.text, *(round(corner, 4) for corner in mark.corners), *shape]


def _data_url(example: Example, side: int) -> str:
    height, width = Resize((side, side), keep_aspect=True).of(example.height, example.width)
    image = decode_upright(read_verified(example), (height, width), example.white_level)
    image.thumbnail((width, height))
    file_format = "webp" if max(image.size) <= LARGEST_WEBP_SIDE else "jpeg"
    buffer = io.BytesIO()
    image.save(buffer, file_format, quality=QUALITY, method=2)  # `method` is WebP's effort, from 0 to 6
    return f"data:image/{file_format};base64,{base64.b64encode(buffer.getvalue()).decode()}"

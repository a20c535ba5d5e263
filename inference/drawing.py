"""Draw a model's answers on an image."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from shardline.core.data.instances import Instances
from shardline.core.data.masks import BoxMask
from shardline.inference.counting import Counts
from shardline.inference.fonts import Run, load_font, runs_of
from shardline.inference.tags import Rectangle, TagLayout
from shardline.tasks.review import caption

COLOURS = ("#4269d0", "#e8590c", "#2b8a3e", "#d6336c", "#8e44d9", "#0c8599", "#9c6b4e", "#b08800", "#c92a2a", "#495057")
LINE_COLOUR = "#ffd43b"
MASK_OPACITY = 90  # of 255
SMALLEST_FONT = 10
LINES_ACROSS_A_BOX = 8  # a small box gets a thinner line
LONGEST_SHAPE = 4  # a strip that is longer than this for its breadth gets no larger letters and lines


def draw_answers(
    pixels: np.ndarray, answers: Instances, labels: Sequence[str], counts: Counts | None = None
) -> Image.Image:
    """A copy of the image with each answer's mask, box and tag. Answers about the whole image go in the corner.

    `labels` names each answer. A tag that would hide a box is made smaller, and then left out: the colour still tells
    the class. A tracked video's `counts` go in the corner.
    """
    assert answers.scores is not None
    painter = _Painter(Image.fromarray(pixels))
    track_ids = [None] * len(answers) if answers.track_ids is None else answers.track_ids.tolist()
    tags = list(map(_Tag, labels, answers.classes.tolist(), answers.scores.tolist(), track_ids))
    if answers.boxes is None:
        painter.write_in_corner((tag.caption, tag.colour) for tag in tags)
        return painter.image
    if answers.masks is not None:
        for tag, mask in zip(reversed(tags), answers.masks[::-1], strict=True):
            painter.draw_mask(mask, tag.colour)
    boxed = list(zip(tags, map(painter.outline_of, answers.boxes.tolist()), strict=True))
    layout = TagLayout(*painter.image.size, [outline.outer_edge for _, outline in boxed])
    for tag, outline in reversed(boxed):  # the best ends up on top
        painter.draw_outline(outline, tag.colour)
    for tag, outline in boxed:  # and has the first choice of room
        painter.tag_box(tag, outline.outer_edge, layout)
    if counts:
        painter.draw_counts(counts)
    return painter.image


class _Tag:
    def __init__(self, label: str, class_id: int, score: float, track_id: int | None) -> None:
        self.colour = _colour_of(class_id)
        name = runs_of(label, class_id)
        number: list[Run] = [] if track_id is None else [(f"#{track_id} ", None)]
        self.caption: list[Run] = [*number, *name, (caption("", score), None)]
        self.shortest = number or list(name)


def _colour_of(class_id: int) -> str:
    return COLOURS[class_id % len(COLOURS)]


def _span(start: float, end: float, size: int) -> list[int]:
    """In pixels, inside the image and in order, whatever a model has said."""
    return sorted(min(max(round(edge * size), 0), size) for edge in (start, end))


class _Outline:
    """A line around a box. It lies outside, so that it hides nothing of a small object."""

    def __init__(self, box: Rectangle, most_width: int) -> None:
        shorter_side = min(box.right - box.left, box.bottom - box.top)
        self.width = max(1, min(most_width, int(shorter_side / LINES_ACROSS_A_BOX)))
        self.outer_edge = Rectangle(
            box.left - self.width, box.top - self.width, box.right + self.width, box.bottom + self.width
        )


class _Painter:
    """Draws with lines and letters that suit the image's size."""

    def __init__(self, image: Image.Image) -> None:
        longer_side = min(max(image.size), LONGEST_SHAPE * min(image.size))
        self.image = image
        self.canvas = ImageDraw.Draw(image)
        self.line_width = max(2, round(longer_side / 400))
        self.font_size = max(11, round(longer_side / 50))
        self.small_font_size = max(SMALLEST_FONT, round(longer_side / 120))

    def outline_of(self, box: Sequence[float]) -> _Outline:
        ymin, xmin, ymax, xmax = box
        width, height = self.image.size
        left, right = _span(xmin, xmax, width)
        top, bottom = _span(ymin, ymax, height)
        return _Outline(Rectangle(left, top, right, bottom), self.line_width)

    def draw_outline(self, outline: _Outline, colour: str) -> None:
        """At the image's edge the line moves inwards, to stay visible."""
        left, top, right, bottom = outline.outer_edge
        pixels = (max(left, 0), max(top, 0), min(right, self.image.width) - 1, min(bottom, self.image.height) - 1)
        self.canvas.rectangle(pixels, outline=colour, width=outline.width)

    def draw_mask(self, mask: BoxMask, colour: str) -> None:
        """A tint with a solid edge. Only the pixels in its box are touched."""
        (top, left, _, _), inside = mask.in_pixels((self.image.height, self.image.width))
        step = max(1, min(self.line_width, min(inside.shape) // (2 * LINES_ACROSS_A_BOX)))
        padded = np.pad(inside, step)
        across, down = padded[step:-step], padded[:, step:-step]
        is_deep = across[:, : -2 * step] & across[:, 2 * step :] & down[: -2 * step] & down[2 * step :]
        opacity = inside * (np.uint8(255) - is_deep * np.uint8(255 - MASK_OPACITY))
        self.image.paste(colour, (left, top), Image.fromarray(opacity))

    def tag_box(self, tag: _Tag, box: Rectangle, layout: TagLayout) -> None:
        choices = [(tag.caption, self.small_font_size), (tag.shortest, self.small_font_size)]
        _, usual_height = self._tag_size(tag.caption, self.font_size)
        if box.bottom - box.top >= usual_height:  # a tag that dwarfs its box covers what lies around it
            choices.insert(0, (tag.caption, self.font_size))
        for runs, font_size in choices:
            if spot := layout.place(box, *self._tag_size(runs, font_size)):
                self._draw_tag(runs, font_size, tag.colour, spot)
                return

    def draw_counts(self, counts: Counts) -> None:
        if counts.line:
            self.canvas.line(counts.line, LINE_COLOUR, self.line_width)
        self.write_in_corner(
            (
                [*runs_of(counts.labels[class_id], class_id), (f": {counts.text_of(class_id)}", None)],
                _colour_of(class_id),
            )
            for class_id in counts.class_ids
        )

    def write_in_corner(self, rows: Iterable[tuple[list[Run], str]]) -> None:
        """Each row has its text and its colour."""
        top = 0.0
        for runs, colour in rows:
            width, height = self._tag_size(runs, self.font_size)
            self._draw_tag(runs, self.font_size, colour, Rectangle(0, top, width, top + height))
            top += height

    def _tag_size(self, runs: list[Run], font_size: int) -> tuple[float, float]:
        """The runs share a baseline, `font_size` below the tag's top."""
        letters = [_lettering(*run, font_size) for run in runs]
        descent = max(each.top + each.mask.height for each in letters)
        return sum(each.advance for each in letters) + 2 * self.line_width, font_size + max(
            descent, 0
        ) + self.line_width

    def _draw_tag(self, runs: list[Run], font_size: int, colour: str, spot: Rectangle) -> None:
        self.canvas.rectangle((spot.left, spot.top, spot.right - 1, spot.bottom - 1), colour)
        left = spot.left + self.line_width
        for run in runs:
            letters = _lettering(*run, font_size)
            self.image.paste(
                "white", (round(left + letters.left), round(spot.top + font_size + letters.top)), letters.mask
            )
            left += letters.advance


class _Lettering(NamedTuple):
    mask: Image.Image
    left: float  # of the mask, from the start of the baseline
    top: float
    advance: float


@lru_cache(maxsize=1024)  # setting a video's tags anew in every frame would take longer than a small model does
def _lettering(text: str, file: str | None, font_size: int) -> _Lettering:
    font = load_font(file, font_size)
    left, top, right, bottom = font.getbbox(text, anchor="ls")
    mask = Image.new("L", (round(right - left), round(bottom - top)))
    ImageDraw.Draw(mask).text((-left, -top), text, 255, font, anchor="ls")
    return _Lettering(mask, left, top, font.getlength(text))

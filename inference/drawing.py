"""Draw a model's answers on an image."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from shardline.core.data.instances import Instances
from shardline.inference.fonts import Run, load_font, runs_of
from shardline.inference.tags import Rectangle, TagLayout
from shardline.tasks.review import caption

COLOURS = ("#4269d0", "#e8590c", "#2b8a3e", "#d6336c", "#8e44d9", "#0c8599", "#9c6b4e", "#b08800", "#c92a2a", "#495057")
SMALLEST_FONT = 10
LINES_ACROSS_A_BOX = 8  # a small box gets a thinner line
LONGEST_SHAPE = 4  # a strip that is longer than this for its breadth gets no larger letters and lines


def draw_answers(pixels: np.ndarray, answers: Instances, labels: Sequence[str]) -> Image.Image:
    """A copy of the image with each answer's box and tag. An answer about the whole image is tagged in the corner.

    `labels` names each answer. A tag that would hide a box is made smaller, and then left out: the colour still tells
    the class.
    """
    assert answers.scores is not None
    painter = _Painter(Image.fromarray(pixels))
    tags = list(map(_Tag, labels, answers.classes.tolist(), answers.scores.tolist()))
    if answers.boxes is None:
        for tag in reversed(tags):
            painter.tag_image(tag)
        return painter.image
    boxed = list(zip(tags, map(painter.outline_of, answers.boxes.tolist()), strict=True))
    layout = TagLayout(*painter.image.size, [outline.outer_edge for _, outline in boxed])
    for tag, outline in reversed(boxed):  # the best ends up on top
        painter.draw_outline(outline, tag.colour)
    for tag, outline in boxed:  # and has the first choice of room
        painter.tag_box(tag, outline.outer_edge, layout)
    return painter.image


class _Tag:
    def __init__(self, label: str, class_id: int, score: float) -> None:
        self.colour = COLOURS[class_id % len(COLOURS)]
        self.name = list(runs_of(label, class_id))
        self.caption: list[Run] = [*self.name, (caption("", score), None)]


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

    def tag_box(self, tag: _Tag, box: Rectangle, layout: TagLayout) -> None:
        choices = [(tag.caption, self.small_font_size), (tag.name, self.small_font_size)]
        _, usual_height = self._tag_size(tag.caption, self.font_size)
        if box.bottom - box.top >= usual_height:  # a tag that dwarfs its box covers what lies around it
            choices.insert(0, (tag.caption, self.font_size))
        for runs, font_size in choices:
            if spot := layout.place(box, *self._tag_size(runs, font_size)):
                self._draw_tag(runs, font_size, tag.colour, spot)
                return

    def tag_image(self, tag: _Tag) -> None:
        width, height = self._tag_size(tag.caption, self.font_size)
        self._draw_tag(tag.caption, self.font_size, tag.colour, Rectangle(0, 0, width, height))

    def _tag_size(self, runs: list[Run], font_size: int) -> tuple[float, float]:
        """The runs share a baseline, `font_size` below the tag's top."""
        width = sum(load_font(file, font_size).getlength(text) for text, file in runs)
        descent = max(load_font(file, font_size).getbbox(text, anchor="ls")[3] for text, file in runs)
        return width + 2 * self.line_width, font_size + max(descent, 0) + self.line_width

    def _draw_tag(self, runs: list[Run], font_size: int, colour: str, spot: Rectangle) -> None:
        self.canvas.rectangle((spot.left, spot.top, spot.right - 1, spot.bottom - 1), colour)
        left = spot.left + self.line_width
        for text, file in runs:
            font = load_font(file, font_size)
            self.canvas.text((left, spot.top + font_size), text, "white", font, anchor="ls")
            left += font.getlength(text)

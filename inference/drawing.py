"""Draw a model's answers on an image."""

from PIL import Image, ImageDraw

from shardline.inference.fonts import Run, load_font, runs_of
from shardline.inference.tags import Rectangle, TagLayout
from shardline.tasks.prediction import Answer, Corners

COLOURS = ("#4269d0", "#e8590c", "#2b8a3e", "#d6336c", "#8e44d9", "#0c8599", "#9c6b4e", "#b08800", "#c92a2a", "#495057")
SMALLEST_FONT = 10
LINES_ACROSS_A_BOX = 8  # a small box gets a thinner line
LONGEST_SHAPE = 4  # a strip that is longer than this for its breadth gets no larger letters and lines


def draw_answers(image: Image.Image, answers: list[Answer]) -> None:
    """Draw each answer's box and its tag. An answer about the whole image is tagged in the corner.

    A tag that would hide a box is made smaller, and then left out: the colour still tells the class.
    """
    painter = _Painter(image)
    boxed = [(answer, painter.outline_of(answer.box)) for answer in answers if answer.box]
    layout = TagLayout(image.width, image.height, [outline.outer_edge for _, outline in boxed])
    for answer, outline in reversed(boxed):  # the best ends up on top
        painter.draw_outline(outline, _colour(answer))
    for answer, outline in boxed:  # and has the first choice of room
        painter.tag_box(answer, outline.outer_edge, layout)
    for answer in reversed(answers):
        if answer.box is None:
            painter.tag_image(answer)


def _colour(answer: Answer) -> str:
    return COLOURS[answer.class_id % len(COLOURS)]


def _name(answer: Answer) -> list[Run]:
    return list(runs_of(answer.label, answer.class_id))


def _caption(answer: Answer) -> list[Run]:
    return [*_name(answer), (answer.caption.removeprefix(answer.label), None)]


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

    def outline_of(self, box: Corners) -> _Outline:
        width, height = self.image.size
        left, right = _span(box.xmin, box.xmax, width)
        top, bottom = _span(box.ymin, box.ymax, height)
        return _Outline(Rectangle(left, top, right, bottom), self.line_width)

    def draw_outline(self, outline: _Outline, colour: str) -> None:
        """At the image's edge the line moves inwards, to stay visible."""
        left, top, right, bottom = outline.outer_edge
        pixels = (max(left, 0), max(top, 0), min(right, self.image.width) - 1, min(bottom, self.image.height) - 1)
        self.canvas.rectangle(pixels, outline=colour, width=outline.width)

    def tag_box(self, answer: Answer, box: Rectangle, layout: TagLayout) -> None:
        caption = _caption(answer)
        choices = [(caption, self.small_font_size), (_name(answer), self.small_font_size)]
        _, usual_height = self._tag_size(caption, self.font_size)
        if box.bottom - box.top >= usual_height:  # a tag that dwarfs its box covers what lies around it
            choices.insert(0, (caption, self.font_size))
        for runs, font_size in choices:
            if spot := layout.place(box, *self._tag_size(runs, font_size)):
                self._draw_tag(runs, font_size, _colour(answer), spot)
                return

    def tag_image(self, answer: Answer) -> None:
        caption = _caption(answer)
        width, height = self._tag_size(caption, self.font_size)
        self._draw_tag(caption, self.font_size, _colour(answer), Rectangle(0, 0, width, height))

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

"""Draw a model's answers on an image."""

from PIL import Image, ImageDraw, ImageFont

from shardline.vision.tasks.prediction import Answer

COLOURS = ("#4269d0", "#e8590c", "#2b8a3e", "#d6336c", "#8e44d9", "#0c8599", "#9c6b4e", "#b08800", "#c92a2a", "#495057")


def draw_answers(image: Image.Image, answers: list[Answer]) -> None:
    """Draw each answer's box with a caption above it. An answer about the whole image is captioned in the corner."""
    painter = _Painter(image)
    for answer in reversed(answers):  # the best ends up on top
        painter.draw(answer)


class _Painter:
    """Draws with lines and letters that suit the image's size."""

    def __init__(self, image: Image.Image) -> None:
        longer_side = max(image.size)
        self.image = image
        self.canvas = ImageDraw.Draw(image)
        self.line_width = max(2, round(longer_side / 400))
        self.font = ImageFont.load_default(max(11, round(longer_side / 50)))

    def draw(self, answer: Answer) -> None:
        colour = COLOURS[answer.class_id % len(COLOURS)]
        if answer.box is None:
            self._caption(answer.caption, colour, left=0, bottom=0)
            return
        left = answer.box.xmin * self.image.width
        top = answer.box.ymin * self.image.height
        right = answer.box.xmax * self.image.width
        bottom = answer.box.ymax * self.image.height
        self.canvas.rectangle((left, top, right, bottom), outline=colour, width=self.line_width)
        self._caption(answer.caption, colour, left=left, bottom=top)

    def _caption(self, text: str, colour: str, left: float, bottom: float) -> None:
        """White text on a coloured tag, which is moved as far as it takes to stay inside the image."""
        margin = self.line_width
        _, _, width, height = self.canvas.textbbox((0, 0), text, self.font)
        left = max(0, min(left, self.image.width - width - 2 * margin))
        top = max(0, bottom - height - margin)
        self.canvas.rectangle((left, top, left + width + 2 * margin, top + height + margin), colour)
        self.canvas.text((left + margin, top), text, "white", self.font)

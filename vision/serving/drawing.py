"""A model's answers drawn on its picture."""

from typing import Any

from PIL import Image, ImageDraw, ImageFont

COLOURS = ("#4269d0", "#e8590c", "#2b8a3e", "#d6336c", "#8e44d9", "#0c8599", "#9c6b4e", "#b08800", "#c92a2a", "#495057")


def draw_answers(picture: Image.Image, answers: list[dict[str, Any]]) -> None:
    """A box and a caption for each; an answer without a box is captioned in the corner."""
    pen, line = ImageDraw.Draw(picture), max(2, round(max(picture.size) / 400))
    font = ImageFont.load_default(max(11, round(max(picture.size) / 50)))
    for answer in reversed(answers):  # the best ends up on top
        colour, caption = COLOURS[answer["id"] % len(COLOURS)], f"{answer['label']} {answer['score']:.2f}"
        top, left, bottom, right = (
            value * side for value, side in zip(answer.get("box", (0, 0, 0, 0)), picture.size[::-1] * 2, strict=True)
        )
        if "box" in answer:
            pen.rectangle((left, top, right, bottom), outline=colour, width=line)
        _, _, width, height = pen.textbbox((0, 0), caption, font)
        left, top = max(0, min(left, picture.width - width - 2 * line)), max(0, top - height - line)
        pen.rectangle((left, top, left + width + 2 * line, top + height + line), colour)
        pen.text((left + line, top), caption, "white", font)

"""A small generated data set: coloured shapes on cluttered backgrounds, labelled as LabelImg would."""

import colorsys
import random

from PIL import Image, ImageDraw, ImageFilter

from shardline.core import storage
from shardline.dataset.formats.labelimg import labelimg_xml
from shardline.vision.images import encode_jpeg

HEIGHT, WIDTH = 240, 320
SHAPES = ("circle", "square", "triangle")

Corners = tuple[int, int, int, int]  # left, top, right, bottom


def _colour(dice: random.Random, saturation: float, value: float) -> tuple[int, ...]:
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(dice.random(), saturation, value))


def _background(dice: random.Random) -> Image.Image:
    picture = Image.new("RGB", (WIDTH, HEIGHT), _colour(dice, 0.15, 0.9))
    pen = ImageDraw.Draw(picture)
    for _ in range(14):
        ends = [(dice.randrange(WIDTH), dice.randrange(HEIGHT)) for _ in range(2)]
        pen.line(ends, _colour(dice, 0.25, dice.uniform(0.6, 1)), dice.randint(2, 24))
    return picture.filter(ImageFilter.GaussianBlur(2))


def _apart(first: Corners, second: Corners) -> bool:
    return first[2] < second[0] or second[2] < first[0] or first[3] < second[1] or second[3] < first[1]


def _scene(dice: random.Random) -> tuple[Image.Image, list[tuple[str, Corners]]]:
    picture = _background(dice)
    pen = ImageDraw.Draw(picture)
    things: list[tuple[str, Corners]] = []
    for _ in range(dice.randint(2, 5)):
        side = dice.randint(44, 110)
        left, top = dice.randrange(WIDTH - side), dice.randrange(HEIGHT - side)
        corners = (left, top, left + side, top + side)
        if all(_apart(corners, other) for _, other in things):
            shape, colour = dice.choice(SHAPES), _colour(dice, 0.8, dice.uniform(0.5, 0.9))
            if shape == "triangle":
                pen.polygon([(left + side / 2, top), (left, top + side), (left + side, top + side)], colour)
            else:
                (pen.ellipse if shape == "circle" else pen.rectangle)(corners, colour)
            things.append((shape, corners))
    return picture, things


def write_demo_data(folder: str, images: int = 120) -> None:
    dice = random.Random(0)
    for number in range(images):
        picture, things = _scene(dice)
        stem = f"shapes-{dice.getrandbits(24):06x}{number}"  # numbered in sequence, they would pass for video frames
        boxes = [(shape, (y0 / HEIGHT, x0 / WIDTH, y1 / HEIGHT, x1 / WIDTH)) for shape, (x0, y0, x1, y1) in things]
        storage.write_bytes(storage.join(folder, f"{stem}.jpg"), encode_jpeg(picture))
        storage.write_bytes(storage.join(folder, f"{stem}.xml"), labelimg_xml(f"{stem}.jpg", (HEIGHT, WIDTH), boxes))

"""Writes the tutorial's new.jpg, clip.mp4 and belt.mp4: shapes like the demo's, in scenes it does not train on."""

import math
import random
from fractions import Fraction
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from shardline.core.data.instances import Box
from shardline.inference.video.writing import write_video
from shardline.tools.data.demo import background, draw_shape

HERE = Path(__file__).parent
RATE = 10
SECONDS = 3
BELT_SECONDS = 8
SIDE = 64
# Each shape's colour, its top, its speed in pixels a second, and the time at which it passes the middle.
BELT = [
    ("circle", (200, 60, 45), 40, 90, 1.5),
    ("square", (40, 90, 190), 140, 90, 2.5),
    ("circle", (220, 140, 30), 40, 90, 3.5),
    ("triangle", (35, 150, 70), 85, -80, 4.0),
    ("square", (150, 50, 170), 140, 90, 5.5),
    ("circle", (30, 150, 170), 40, 90, 6.5),
]


def scene(seconds: float) -> Image.Image:
    """A circle rolls to the right. A square joins it after one second, and a triangle after two."""
    image = background(random.Random(7))
    pen = ImageDraw.Draw(image)
    left = 20 + 65 * seconds
    top = 30 + 10 * math.sin(3 * seconds)
    draw_shape(pen, Box.from_xyxy("circle", (left, top, left + 70, top + 70)), (200, 60, 45))
    if seconds >= 1:
        draw_shape(pen, Box.from_xyxy("square", (40, 135, 115, 210)), (40, 90, 190))
    if seconds >= 2:
        draw_shape(pen, Box.from_xyxy("triangle", (185, 135, 275, 225)), (35, 150, 70))
    return image


def belt(seconds: float) -> Image.Image:
    """Three circles and two squares pass to the right. A triangle passes to the left, and touches some of them."""
    image = background(random.Random(7))
    pen = ImageDraw.Draw(image)
    for shape, colour, top, speed, in_the_middle in BELT:
        left = (image.width - SIDE) / 2 + speed * (seconds - in_the_middle)
        draw_shape(pen, Box.from_xyxy(shape, (left, top, left + SIDE, top + SIDE)), colour)
    return image


if __name__ == "__main__":
    scene(2).save(HERE / "new.jpg", quality=90)
    for name, picture, seconds in (("clip.mp4", scene, SECONDS), ("belt.mp4", belt, BELT_SECONDS)):
        with write_video(str(HERE / name), Fraction(RATE)) as video:
            for index in range(RATE * seconds):
                video.write(np.asarray(picture(index / RATE)), index / RATE)

"""Writes new.jpg and clip.mp4 for the tutorial: shapes like the demo's, in scenes that the demo does not train on."""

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


if __name__ == "__main__":
    scene(2).save(HERE / "new.jpg", quality=90)
    with write_video(str(HERE / "clip.mp4"), Fraction(RATE)) as video:
        for index in range(RATE * SECONDS):
            video.write(np.asarray(scene(index / RATE)), index / RATE)

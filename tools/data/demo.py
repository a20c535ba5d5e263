"""A small generated data set: coloured shapes on cluttered backgrounds, labelled as LabelImg would."""

import colorsys
import random

from PIL import Image, ImageDraw, ImageFilter

from shardline.core import storage
from shardline.core.data.instances import Box, Instances
from shardline.core.data.sources import Source
from shardline.core.images import encode_jpeg
from shardline.dataset.annotations import Annotated
from shardline.dataset.formats import voc

HEIGHT = 240
WIDTH = 320
SHAPES = ("circle", "square", "triangle")


def _colour(rng: random.Random, saturation: float, value: float) -> tuple[int, ...]:
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(rng.random(), saturation, value))


def background(rng: random.Random) -> Image.Image:
    image = Image.new("RGB", (WIDTH, HEIGHT), _colour(rng, 0.15, 0.9))
    pen = ImageDraw.Draw(image)
    for _ in range(14):
        ends = [(rng.randrange(WIDTH), rng.randrange(HEIGHT)) for _ in range(2)]
        pen.line(ends, _colour(rng, 0.25, rng.uniform(0.6, 1)), rng.randint(2, 24))
    return image.filter(ImageFilter.GaussianBlur(2))


def _apart(first: Box, second: Box) -> bool:
    side_by_side = first.xmax < second.xmin or second.xmax < first.xmin
    one_above = first.ymax < second.ymin or second.ymax < first.ymin
    return side_by_side or one_above


def draw_shape(pen: ImageDraw.ImageDraw, box: Box, colour: tuple[int, ...]) -> None:
    if box.label == "triangle":
        apex = ((box.xmin + box.xmax) / 2, box.ymin)
        pen.polygon([apex, (box.xmin, box.ymax), (box.xmax, box.ymax)], colour)
    elif box.label == "circle":
        pen.ellipse(box.xyxy, colour)
    else:
        pen.rectangle(box.xyxy, colour)


def _scene(rng: random.Random) -> tuple[Image.Image, list[Box]]:
    image = background(rng)
    pen = ImageDraw.Draw(image)
    boxes: list[Box] = []
    for _ in range(rng.randint(2, 5)):
        side = rng.randint(44, 110)
        left = rng.randrange(WIDTH - side)
        top = rng.randrange(HEIGHT - side)
        place = Box(top, left, top + side, left + side, "")
        if all(_apart(place, other) for other in boxes):
            box = place._replace(label=rng.choice(SHAPES))
            draw_shape(pen, box, _colour(rng, 0.8, rng.uniform(0.5, 0.9)))
            boxes.append(box)
    return image, boxes


def write_demo_data(folder: str, images: int = 120) -> None:
    """Write the same images, each with its XML, every time."""
    rng = random.Random(0)
    annotated = []
    for number in range(images):
        image, boxes = _scene(rng)
        # Numbered in sequence, they would pass for video frames.
        name = f"shapes-{rng.getrandbits(24):06x}{number}.jpg"
        location = storage.join(folder, name)
        storage.write_bytes(location, encode_jpeg(image))
        annotated.append(Annotated(name, Source(location), name, Instances.of(boxes), size=(WIDTH, HEIGHT)))
    for name, content in voc.write(annotated).items():
        storage.write_bytes(storage.join(folder, name), content)

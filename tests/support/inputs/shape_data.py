"""Coloured shapes on noise: small data sets from which masks, or several labels an image, can be learned."""

import numpy as np
from labelled_data import encoded, put
from PIL import Image, ImageDraw

COLOURS = {"disc": (230, 40, 40), "diamond": (40, 200, 60), "triangle": (50, 80, 240)}
CORNERS = {"disc": 24, "diamond": 4, "triangle": 3}


def shapes_image(seed, names, side):
    """The image, and each shape's outline as rows of x and y in 0–1. Each has a quarter of the image to itself."""
    random = np.random.default_rng(seed)
    image = Image.fromarray(random.integers(60, 160, (6, 6, 3), np.uint8)).resize((side, side))
    outlines = []
    for name, quarter in zip(names, random.permutation(4), strict=False):
        radius = random.uniform(0.17, 0.24)
        centre = np.array(divmod(quarter, 2)) / 2 + random.uniform(radius, 0.5 - radius, 2)
        angles = np.arange(CORNERS[name]) * 2 * np.pi / CORNERS[name]
        outlines.append(centre + radius * np.stack([np.sin(angles), -np.cos(angles)], axis=1))
        ImageDraw.Draw(image).polygon((outlines[-1] * side - 0.5).ravel().tolist(), fill=COLOURS[name])
    return image, outlines


def names_in(number):
    """Every combination of the shapes in turn, beginning with none."""
    return [name for place, name in enumerate(COLOURS) if number >> place & 1]


def write_outlined_shapes(folder, count=48, side=96, start=0):
    """YOLO outlines, of one to three shapes an image. It needs data.task=segmentation."""
    put(folder / "classes.txt", "\n".join(COLOURS))
    for seed in range(start, start + count):
        names = names_in(1 + seed % 7)
        image, outlines = shapes_image(seed, names, side)
        put(folder / "images" / f"img{seed}.jpg", encoded(image, quality=95))
        rows = (
            [list(COLOURS).index(name), *points.round(5).ravel()] for name, points in zip(names, outlines, strict=True)
        )
        put(folder / "labels" / f"img{seed}.txt", "".join(" ".join(map(str, row)) + "\n" for row in rows))
    return folder


def write_tagged_shapes(folder, count=64, side=96, start=0):
    """Roboflow's _classes.csv, with none to three shapes an image."""
    lines = [", ".join(["filename", *COLOURS])]
    for seed in range(start, start + count):
        names = names_in(seed % 8)
        put(folder / f"img{seed}.jpg", encoded(shapes_image(seed, names, side)[0], quality=95))
        lines.append(", ".join([f"img{seed}.jpg", *(str(int(name in names)) for name in COLOURS)]))
    put(folder / "_classes.csv", "\n".join(lines) + "\n")
    return folder

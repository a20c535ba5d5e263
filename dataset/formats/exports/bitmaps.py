"""The masks that annotation tools paint, each in its own encoding. Damage raises ValueError."""

import base64

import numpy as np

from shardline.core.data.masks import Mask, Size
from shardline.core.images import MAX_PIXELS, UnreadableImage, load_upright, open_image
from shardline.dataset.drawn_masks import pixels_of, placed, runs, union

_CHANNELS = 4  # of Label Studio's brush; the last is the mask


def paint_cvat(size: Size, rle: str, top: int, left: int, own_size: Size) -> np.ndarray:
    lengths = [int(length) if length.strip().isdecimal() else -1 for length in rle.split(",")]
    return placed(runs(lengths, own_size), top, left, size)


def paint_labelme(size: Size, png: str, top: int, left: int) -> np.ndarray:
    try:
        patch = load_upright(open_image(base64.b64decode(png)))
    except (UnreadableImage, ValueError):
        raise ValueError("it is no PNG in base64") from None
    return placed(np.asarray(patch.convert("L")) > 0, top, left, size)


def paint_without(size: Size, mask: Mask, *holes: Mask) -> np.ndarray:
    return np.asarray(pixels_of(mask, size) & ~pixels_of(union(holes), size))


def brush_pixels(rle: list[int], size: Size) -> np.ndarray:
    """Label Studio's stream of bits has a header, and then stretches of one repeated value or of single values."""
    bits = "".join(f"{byte:08b}" for byte in bytes(rle))
    position = 0

    def take(count: int) -> int:
        nonlocal position
        position += count
        return int(bits[position - count : position], 2)

    total = take(32)
    if total != size[0] * size[1] * _CHANNELS or not 0 < total <= MAX_PIXELS * _CHANNELS:
        raise ValueError("it has another size")
    value_bits = take(5) + 1
    length_bits = [take(4) + 1 for _ in range(4)]
    pixels = np.zeros(size[0] * size[1], bool)
    done = 0
    while done < total:
        repeats = take(1)
        length = take(length_bits[take(2)]) + 1
        for step in [length] if repeats else [1] * length:
            pixels[done // _CHANNELS : (done + step) // _CHANNELS] = take(value_bits) > 127
            done += step
    return pixels.reshape(size)

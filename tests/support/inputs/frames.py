"""Generated takes: many slightly different frames of one photo, as a hand-held camera or a webcam gives them."""

from typing import NamedTuple

import numpy as np
from labelled_data import Sample, encoded, put, voc_xml
from PIL import Image

SIDE = 96


class Frame(NamedTuple):
    label: str
    take: int
    image: Image.Image


def textured_photo(seed):
    """Random colours with detail at several scales, as a photo has."""
    rng = np.random.default_rng(seed)
    layers = [Image.fromarray(rng.integers(0, 256, (side, side, 3), np.uint8)) for side in (4, 9, 20)]
    pixels = np.mean([layer.resize((128, 128), Image.Resampling.BICUBIC) for layer in layers], axis=0)
    return Image.fromarray(pixels.astype(np.uint8))


def real_photos(folder, count):
    """Photos from all over a folder."""
    paths = sorted(path for path in folder.iterdir() if path.suffix.lower() == ".jpg")
    photos = []
    for path in paths[:: len(paths) // count][:count]:
        with Image.open(path) as photo:
            photo.thumbnail((160, 160))
            photos.append(photo.convert("RGB"))
    return photos


def _with_other_light_and_noise(image, rng):
    pixels = np.asarray(image) * rng.uniform(0.8, 1.2) + rng.uniform(-12, 12) + rng.normal(0, 6, (SIDE, SIDE, 3))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def hand_held(photo, rng):
    """A crop of about four fifths, turned a little."""
    size = rng.uniform(0.78, 0.88)
    left, top = rng.uniform(0, 1 - size, 2)
    window = np.array([left, top, left + size, top + size]) * (photo.size * 2)
    turned = photo.rotate(rng.uniform(-3, 3), Image.Resampling.BILINEAR)
    return _with_other_light_and_noise(turned.resize((SIDE, SIDE), box=tuple(window)), rng)


def webcam(background):
    """A camera that shows the photo as a trembling object before one background."""

    def camera(photo, rng):
        frame = background.resize((SIDE, SIDE))
        side = round(SIDE * rng.uniform(0.43, 0.47))
        frame.paste(photo.resize((side, side)), tuple(rng.integers(22, 32, 2).tolist()))
        return _with_other_light_and_noise(frame, rng)

    return camera


def film(photos_by_label, length, camera=hand_held):
    """A take of `length` frames for each photo."""
    rng = np.random.default_rng(0)
    takes = [(label, photo) for label, photos in photos_by_label.items() for photo in photos]
    frames = []
    for take, (label, photo) in enumerate(takes):
        frames += [Frame(label, take, camera(photo, rng)) for _ in range(length)]
    return frames


def stems(count, numbered):
    """Numbers that run on across the takes, or names that say nothing."""
    if numbered:
        return [f"img{number}" for number in range(count)]
    rng = np.random.default_rng(0)
    return [rng.bytes(8).hex() for _ in range(count)]


def write_frames(folder, frames, task="classification", numbered=True):
    """Gives the take of each file stem."""
    takes = {}
    for stem, frame in zip(stems(len(frames), numbered), frames, strict=True):
        takes[stem] = frame.take
        if task == "classification":
            put(folder / frame.label / f"{stem}.jpg", encoded(frame.image))
        else:
            put(folder / f"{stem}.jpg", encoded(frame.image))
            put(folder / f"{stem}.xml", voc_xml(Sample(stem, 0, [(frame.label, 24, 24, 72, 72)], (SIDE, SIDE))))
    return takes

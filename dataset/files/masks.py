"""Find the segmentation masks among a data set's images, so that none is taken for the photo that it is named after."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import Image

from shardline.core.images import UnreadableImage, load_upright, open_image
from shardline.dataset.files.image_folders import IMAGE_FOLDER

_MASK_WORDS = r"masks?|seg|segs|segmentation\w*|panoptic|trimaps?|gt|gtfine|ground_?truth|labels?|annotations?|mattes?"
_MASK_FOLDER = re.compile(rf"(?<![a-z])({_MASK_WORDS}|semantic|stuffthingmaps)(?![a-z])")
_MASK_ENDING = re.compile(rf"[_. -]({_MASK_WORDS})(_\w+)?$")  # 7_mask.png beside 7.png
_MASK_START = re.compile(r"(mask|seg|gt)[_ -]")  # mask_7.png
_ONLY_MASKS = re.compile(r"(^|/)(masks|gt|ground_?truth|segmentations?|trimaps)(/|$)")  # whatever their names are
_JPEG = (".jpg", ".jpeg")
_SAMPLES = 5
_SAMPLE_SIZE = (96, 96)
_MOST_COLOURS = 128


class _Group(NamedTuple):
    """Images that lie together and are named alike. All of them are masks, or none is."""

    folder: str
    ending: str  # the mask word that their stems end or start with, if any
    suffix: str


def is_named_as_mask(name: str) -> bool:
    group, _ = _group_and_stem(name)
    return bool(group.ending or _MASK_FOLDER.search(group.folder))


def find_masks(images: list[str], read: Callable[[str], bytes]) -> set[str]:
    """A mask shares its name with a photo, has a folder, ending or suffix of its own, and has few colours.

    Only a few images of each suspect group are read.
    """
    groups: dict[_Group, list[str]] = defaultdict(list)
    groups_of_stem: dict[str, list[tuple[_Group, str]]] = defaultdict(list)
    for name in images:
        group, stem = _group_and_stem(name)
        groups[group].append(name)
        groups_of_stem[stem].append((group, name))

    masks = set()
    any_photo = next((names[0] for group, names in groups.items() if not _ONLY_MASKS.search(group.folder)), None)
    for group, names in groups.items():
        pairs = []
        samples = names[:: 1 + (len(names) - 1) // _SAMPLES]
        for name in samples:
            namesakes = groups_of_stem[_group_and_stem(name)[1]]
            if len(namesakes) > 2 * _SAMPLES:  # every video has a frame 0001; trying them all takes quadratic time
                namesakes = namesakes[:_SAMPLES] + namesakes[-_SAMPLES:]
            photos = (photo for other, photo in namesakes if _may_be_masks_of(group, other))
            if photo := next(photos, None):
                pairs.append((name, photo))
        if not pairs and any_photo and _ONLY_MASKS.search(group.folder):
            pairs = [(name, any_photo) for name in samples]
        most_have_photos = len(pairs) > len(samples) / 2
        if not most_have_photos or not all(_looks_like_mask(read(name)) for name, _ in pairs):
            continue
        if not all(_looks_like_mask(read(photo)) for _, photo in pairs):
            masks.update(names)
    return masks


def _group_and_stem(name: str) -> tuple[_Group, str]:
    folder, file = posixpath.split(name.lower())
    stem, suffix = posixpath.splitext(file)
    if ending := _MASK_ENDING.search(stem):
        return _Group(folder, ending[1], suffix), stem[: ending.start()]
    if start := _MASK_START.match(stem):
        return _Group(folder, start[1], suffix), stem[start.end() :]
    return _Group(folder, "", suffix), stem


def _may_be_masks_of(group: _Group, photos: _Group) -> bool:
    if photos.ending:
        return False
    if group.ending or (photos.suffix in _JPEG and group.suffix not in _JPEG):
        return True
    folders = set(group.folder.split("/"))
    photo_folders = set(photos.folder.split("/"))
    in_mask_folder = any(map(_MASK_FOLDER.search, folders - photo_folders))
    return in_mask_folder or any(map(IMAGE_FOLDER.fullmatch, photo_folders - folders))


def _looks_like_mask(content: bytes) -> bool:
    """A few flat colours, which are greys or include black. JPEG blurs them, so there only the commonest count."""
    try:
        image = open_image(content)
        stored_mode = image.mode
        is_jpeg = image.format == "JPEG"
        sample = load_upright(image).resize(_SAMPLE_SIZE, Image.Resampling.NEAREST)
    except UnreadableImage:
        return False
    pixels = np.asarray(sample).reshape(-1, 3)
    is_grey = bool(np.ptp(pixels, axis=1).max() <= 8)
    if is_jpeg:
        level_counts = np.sort(np.bincount(pixels[:, 0] // 16))
        return is_grey and bool(level_counts[-3:].sum() > 0.95 * len(pixels))
    colours = [colour for _, colour in sample.getcolors(_MOST_COLOURS // 2 if is_grey else _MOST_COLOURS) or []]
    return bool(colours) and (is_grey or stored_mode == "P" or (0, 0, 0) in colours)

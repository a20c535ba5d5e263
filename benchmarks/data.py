"""The benchmarks' data, cut from the images under SHARDLINE_TEST_DATA."""

import hashlib
import os
import random
from pathlib import Path

from PIL import Image

from shardline.core.images import IMAGE_SUFFIXES, decode_upright, open_image
from shardline.core.parallel.overlap import in_threads
from shardline.dataset.formats.voc import labelimg_xml

SOURCE = Path(os.environ.get("SHARDLINE_TEST_DATA") or "../shared/data").resolve()
WORK = Path("build/bench").resolve()
PHOTO_SIZE = (1280, 720)  # width and height
MIN_ORIGINAL_SIDE = PHOTO_SIZE[0]
MAX_ORIGINALS = 48
HELP = (
    "Point SHARDLINE_TEST_DATA at a folder of photos with sides of 1280 pixels or more. Detection needs a folder "
    "`bccd` in it: the BCCD data set, or your own in the same Pascal VOC layout with train, val and test lists. "
    "Whole runs also need `raccoon`, with boxes, and `trashnet`, with a folder for each class. The scores "
    "on a GPU need the data set that each case is named after, and suggest_crowded needs `aquarium`."
)


def voc_folder() -> Path:
    if not (SOURCE / "bccd/ImageSets/Main/test.txt").is_file():
        raise SystemExit(f"{SOURCE / 'bccd'} is missing. {HELP}")
    return SOURCE / "bccd"


def public_set(name: str) -> Path:
    if not (SOURCE / name).is_dir():
        raise SystemExit(f"{SOURCE / name} is missing. {HELP}")
    return SOURCE / name


def _originals(crop_width: int) -> list[Image.Image]:
    """The large images to cut photos from, shrunk to at most twice a crop's width."""
    originals = []
    for file in sorted(SOURCE.rglob("*")):
        if file.suffix.lower() not in IMAGE_SUFFIXES:
            continue
        content = file.read_bytes()
        if min(open_image(content).size) < MIN_ORIGINAL_SIDE:
            continue
        image = decode_upright(content)
        image.thumbnail((2 * crop_width, 2 * crop_width))
        originals.append(image)
        if len(originals) == MAX_ORIGINALS:
            break
    if not originals:
        raise SystemExit(f"{SOURCE} holds no photo with both sides of {MIN_ORIGINAL_SIDE} pixels or more. {HELP}")
    return originals


def _write_photo(folder: Path, number: int, originals: list[Image.Image], size: tuple[int, int], boxes: bool) -> None:
    width, height = size
    rng = random.Random(number)
    label = "left" if number % 2 == 0 else "right"
    original = rng.choice(originals)
    half_range = max(original.width - width, 2) // 2
    left = rng.randrange(half_range)
    if label == "right":
        left += half_range
    top = rng.randrange(max(original.height - height, 1))

    file = folder / label / f"{rng.getrandbits(64):016x}.jpg"
    file.parent.mkdir(parents=True, exist_ok=True)
    crop = original.crop((left, top, left + width, top + height))
    crop.save(file, quality=90, comment=str(number))  # the comment keeps equal crops from being duplicate files
    if boxes:
        annotation = labelimg_xml(file.name, (height, width), [(label, (0.2, 0.2, 0.7, 0.8))])
        file.with_suffix(".xml").write_bytes(annotation)


def photos(count: int, size: tuple[int, int] = PHOTO_SIZE, boxes: bool = False) -> Path:
    """A folder of distinct crops as JPEG files. Their class is the half of the original that they come from."""
    digest = hashlib.sha256(repr([SOURCE, size, boxes]).encode()).hexdigest()
    folder = WORK / f"photos-{digest[:8]}-{count}"
    finished = folder.with_suffix(".finished")
    if finished.exists():
        return folder
    originals = _originals(crop_width=size[0])
    for _ in in_threads(lambda number: _write_photo(folder, number, originals, size, boxes), range(count)):
        pass
    finished.touch()
    return folder

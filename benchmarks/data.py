"""The benchmarks' data, cut from the pictures under SHARDLINE_TEST_DATA."""

import hashlib
import os
import random
from pathlib import Path

from PIL import Image

from shardline.core.parallel.beam import in_threads
from shardline.dataset.formats.labelimg import labelimg_xml
from shardline.vision.images import IMAGE_SUFFIXES, decode_upright, open_image

SOURCE = Path(os.environ.get("SHARDLINE_TEST_DATA") or "../shared/data").resolve()
WORK = Path("build/bench").resolve()
PHOTO = (1280, 720)
MOST_ORIGINALS = 48
HELP = (
    "Point SHARDLINE_TEST_DATA at a folder of photos with sides of 1280 pixels or more. Detection needs a folder "
    "`bccd` in it: the BCCD data set, or your own in the same Pascal VOC layout with train, val and test lists."
)


def voc_folder() -> Path:
    if not (SOURCE / "bccd/ImageSets/Main/test.txt").is_file():
        raise SystemExit(f"{SOURCE / 'bccd'} is missing. {HELP}")
    return SOURCE / "bccd"


def _originals(size: tuple[int, int]) -> list[Image.Image]:
    found = []
    for file in sorted(SOURCE.rglob("*")):
        if file.suffix.lower() in IMAGE_SUFFIXES and min(open_image(content := file.read_bytes()).size) >= PHOTO[0]:
            picture = decode_upright(content)
            picture.thumbnail((size[0] * 2, size[0] * 2))
            found.append(picture)
            if len(found) == MOST_ORIGINALS:
                break
    if not found:
        raise SystemExit(f"{SOURCE} holds no photo with both sides of {PHOTO[0]} pixels or more. {HELP}")
    return found


def photos(count: int, size: tuple[int, int] = PHOTO, boxes: bool = False) -> Path:
    """Distinct crops as JPEG files. Their class is the half of the original that they come from."""
    folder = WORK / f"photos-{hashlib.sha256(repr([SOURCE, size, boxes]).encode()).hexdigest()[:8]}-{count}"
    if (finished := folder.with_suffix(".finished")).exists():
        return folder
    originals = _originals(size)

    def write(number: int) -> None:
        dice, side = random.Random(number), ("left", "right")[number % 2]
        original = dice.choice(originals)
        half = max(original.width - size[0], 2) // 2
        left, top = dice.randrange(half) + half * (side == "right"), dice.randrange(max(original.height - size[1], 1))
        file = folder / side / f"{dice.getrandbits(64):016x}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        original.crop((left, top, left + size[0], top + size[1])).save(file, quality=90, comment=str(number))
        if boxes:
            file.with_suffix(".xml").write_bytes(labelimg_xml(file.name, size[::-1], [(side, (0.2, 0.2, 0.7, 0.8))]))

    for _ in in_threads(write, range(count)):
        pass
    finished.touch()
    return folder

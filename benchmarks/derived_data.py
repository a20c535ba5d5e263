"""Two detection sets made from the public ones: `python -m benchmarks.derived_data FOLDER`.

`bccd_4x4` has small objects in large images. `signs` has fine-grained classes and few images of each.
"""

import argparse
import random
from pathlib import Path

from PIL import Image

from benchmarks.data import SOURCE, voc_folder
from shardline.core.data.dataset import SPLITS, Example
from shardline.core.data.label_map import LabelMap
from shardline.core.data.sources import read_source
from shardline.core.images import IMAGE_SUFFIXES, decode_upright, encode_jpeg
from shardline.core.progress import Progress
from shardline.core.settings.data import DataSettings
from shardline.dataset.formats.voc import labelimg_xml
from shardline.dataset.reading import read_dataset

SEED = 0
SPLIT_FOLDERS = {"train": "train", "eval": "val", "test": "test"}
GRID = 4
SIGNS_PER_CLASS = {"train": 15, "eval": 20}
PHOTO_SIZE = (416, 312)  # width and height
SIGN_SIDES = (90, 210)  # pixels, before turning
MOST_DEGREES = 25

NamedBox = tuple[str, tuple[float, float, float, float]]  # ymin, xmin, ymax, xmax in 0–1


def write_joined_bccd(folder: Path) -> None:
    """Join the images of each split 4×4. A split's last image has black cells, so that each original is used once."""
    dataset = read_dataset(str(voc_folder()), DataSettings(), progress=Progress())
    for split in SPLITS:
        examples = dataset.split(split)
        random.Random(SEED).shuffle(examples)
        for number, start in enumerate(range(0, len(examples), GRID**2)):
            image, boxes = _joined(examples[start : start + GRID**2], dataset.labels)
            _write(folder / SPLIT_FOLDERS[split] / f"{split}-{number:02d}.jpg", image, boxes)


def _joined(examples: list[Example], labels: LabelMap) -> tuple[Image.Image, list[NamedBox]]:
    width = examples[0].width
    height = examples[0].height
    joined = Image.new("RGB", (GRID * width, GRID * height))
    boxes = []
    for place, example in enumerate(examples):
        row, column = divmod(place, GRID)
        image = decode_upright(read_source(example.source))
        joined.paste(image.resize((width, height)), (column * width, row * height))
        for box in example.boxes:
            top_left = ((row + box.ymin) / GRID, (column + box.xmin) / GRID)
            bottom_right = ((row + box.ymax) / GRID, (column + box.xmax) / GRID)
            boxes.append((labels[box.label], top_left + bottom_right))
    return joined, boxes


def write_pasted_signs(folder: Path) -> None:
    """Paste one hand sign onto each of trashnet's photos. No sign and no photo is used twice."""
    rng = random.Random(SEED)
    photos = _shuffled_images(SOURCE / "trashnet", rng)
    for class_folder in sorted(path for path in (SOURCE / "sign_digits").iterdir() if path.is_dir()):
        label = class_folder.name
        signs = _shuffled_images(class_folder, rng)
        for split, count in SIGNS_PER_CLASS.items():
            for number in range(count):
                photo = decode_upright(photos.pop().read_bytes()).resize(PHOTO_SIZE)
                corners = _paste(decode_upright(signs.pop().read_bytes()), photo, rng)
                _write(folder / SPLIT_FOLDERS[split] / f"{split}-{label}-{number:02d}.jpg", photo, [(label, corners)])


def _shuffled_images(folder: Path, rng: random.Random) -> list[Path]:
    files = sorted(file for file in folder.rglob("*") if file.suffix.lower() in IMAGE_SUFFIXES)
    rng.shuffle(files)
    return files


def _paste(sign: Image.Image, photo: Image.Image, rng: random.Random) -> tuple[float, float, float, float]:
    """Returns the tight box around the pasted pixels."""
    side = rng.randint(*SIGN_SIDES)
    degrees = rng.uniform(-MOST_DEGREES, MOST_DEGREES)
    patch = sign.resize((side, side)).convert("RGBA").rotate(degrees, Image.Resampling.BICUBIC, expand=True)
    patch = patch.crop(patch.getbbox())
    left = rng.randint(0, photo.width - patch.width)
    top = rng.randint(0, photo.height - patch.height)
    photo.paste(patch, (left, top), patch)
    bottom = top + patch.height
    right = left + patch.width
    return top / photo.height, left / photo.width, bottom / photo.height, right / photo.width


def _write(file: Path, image: Image.Image, boxes: list[NamedBox]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(encode_jpeg(image))
    file.with_suffix(".xml").write_bytes(labelimg_xml(file.name, (image.height, image.width), boxes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write both sets")
    folder = parser.parse_args().folder
    write_joined_bccd(folder / "bccd_4x4")
    write_pasted_signs(folder / "signs")


if __name__ == "__main__":
    main()

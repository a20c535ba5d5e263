"""KITTI's object labels: a text file for each image, with a class and 14 numbers in each row, and perhaps a score.

    class  truncated occluded alpha  left top right bottom  height width length  x y z  rotation_y  [score]

Only the class and the 2D box, in pixels, are read. `alpha` and `rotation_y` turn the 3D box, not this one.
"""

import posixpath
import re
from collections import defaultdict

from shardline.core.data.instances import Box
from shardline.dataset.annotations import Findings, Reading, number, unreadable
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.files.image_index import stem_of, without_suffix
from shardline.dataset.files.split_lists import apply_lists, find_lists
from shardline.dataset.formats.common.entries import Entry, reading_of
from shardline.dataset.formats.common.format import Format

_NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")
_VALUES = 14
_BOX = slice(3, 7)
_FILES_TO_TRY = 20  # in each folder


def find(files: DataFiles) -> list[str]:
    """Folder by folder, because the files in calib/ have the images' names too."""
    by_folder = defaultdict(list)
    for name in files.annotations(".txt"):
        by_folder[posixpath.dirname(name)].append(name)
    found = []
    for names in by_folder.values():
        paired = [name for name in names if files.index.has_namesake(name)]
        with_rows = [name for name in paired if files.sizes[name]]
        if any(_is_kitti(files.head(name)) for name in with_rows[:: 1 + len(with_rows) // _FILES_TO_TRY]):
            # In a folder that YOLO files share, each file shows what it is.
            found += [name for name in paired if not re.match(r"\s*\d+\s", files.head(name))]
            found += [name for name in set(names) - set(paired) if _is_kitti(files.head(name))]
    return sorted(found)


def _is_kitti(text: str) -> bool:
    rows = [_label_and_values(line) for line in text.split("\n")[:5]]
    return any(label and not label.endswith(":") and len(values) in (_VALUES, _VALUES + 1) for label, values in rows)


def _label_and_values(line: str) -> tuple[str, list[str]]:
    """A class may have spaces in it."""
    words = line.partition("#")[0].split()
    first_number = next((position for position, word in enumerate(words) if _NUMBER.fullmatch(word)), len(words))
    return " ".join(words[:first_number]), words[first_number:]


def read(files: DataFiles, names: list[str], findings: Findings) -> Reading:
    images_by_folder: dict[str, dict[str, str]] = defaultdict(dict)
    for image in files.images:
        images_by_folder[posixpath.dirname(image)][stem_of(image)] = image
    entries = [_entry(files, name, images_by_folder, findings) for name in names]
    reading = reading_of(files, entries, findings, task="detection")
    _follow_frame_lists(files, reading, findings)
    return reading


def _follow_frame_lists(files: DataFiles, reading: Reading, findings: Findings) -> None:
    """The benchmark numbers training and testing alike. Its train.txt and val.txt divide the labelled frames."""
    labelled = {stem_of(image.name): image.name for image in reading.images}
    shares_numbers = any(labelled.get(stem_of(image), image) != image for image in files.images)
    if len(labelled) < len(reading.images) or not shares_numbers:
        return
    lists = {name: split for name, split in find_lists(files).items() if split != "test" and "trainval" not in name}
    members: dict[str, set[str]] = defaultdict(set)
    for name, split in lists.items():
        frames = map(stem_of, files.whole_set_text(name, findings).split())
        members[split] |= {labelled[frame] for frame in frames if frame in labelled}
    if apply_lists(reading.images, members, findings):
        reading.split_origin = ", ".join(sorted(lists))


def _entry(files: DataFiles, name: str, images_by_folder: dict[str, dict[str, str]], findings: Findings) -> Entry:
    entry = Entry("", name)
    with entry.keeping_faults():
        entry.image = _image_of(files, name, images_by_folder)
        entry.boxes = []
        for line, row in enumerate(files.text(name, findings).split("\n"), 1):
            label, values = _label_and_values(row)
            if label or values:
                entry.boxes.append(_box(label, values, line))
    return entry


def _image_of(files: DataFiles, name: str, images_by_folder: dict[str, dict[str, str]]) -> str:
    """label_2 describes image_2, not the other camera's image_3 nor the image_2 of testing."""
    folder = posixpath.dirname(name)
    own_images = re.sub(r"(^|/)label(_\d+)$", r"\1image\2", folder)
    if own_images != folder and own_images in images_by_folder:
        image = images_by_folder[own_images].get(stem_of(without_suffix(name)))
    else:
        image = files.index.beside(name)
    if not image:
        raise files.missing_image(without_suffix(name), "there is no image with this annotation's name")
    return image


def _box(label: str, values: list[str], line: int) -> Box:
    if not label or len(values) not in (_VALUES, _VALUES + 1):
        raise unreadable(f"line {line} is not a class and {_VALUES} numbers")
    return Box.from_xyxy(label, (number(value, f"a value in line {line}") for value in values[_BOX]))


FORMAT = Format(name="kitti", description="KITTI text files", tasks=("detection",), find=find, read=read)

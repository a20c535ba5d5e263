"""Classification: one folder for each class, with or without split folders above or below."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from shardline.core.data.instances import Instances
from shardline.core.data.sources import read_source
from shardline.dataset.annotations import Annotated, Findings, Reading
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.files.image_folders import IMAGE_FOLDER, are_numbered
from shardline.dataset.files.masks import is_named_as_mask
from shardline.dataset.files.split_names import split_named, splits_of_paths
from shardline.dataset.formats.common.format import Format

# What a file system or a reader of folders would take for something else: separators, hidden names, desktop litter.
_UNFIT_FOR_A_FOLDER = re.compile(r'(?i)[\x00-\x1f/\\:*?"<>|]|^[.~@$]|[. ]$|(?<=^thumbs)\.|(?<=^desktop)\.')
_LONGEST_FOLDER_BYTES = 200
_NO_CLASS = re.compile(r"(?i)no_label|unlabell?ed")  # where CVAT and Roboflow put the images that have none


class _Place(NamedTuple):
    split: str | None
    label: str


def find(files: DataFiles) -> list[str]:
    classes = class_of_folders(files)
    return [name for name in _photos(files) if posixpath.dirname(name) in classes]


def find_one_class(files: DataFiles) -> list[str]:
    """The images of a lone folder, which may add to a class of other DATA."""
    places = _places(files)
    labels = {place.label for place in places.values()}
    if len(labels) != 1 or _holds_all_images(min(labels)):
        return []
    return [name for name in _photos(files) if posixpath.dirname(name) in places]


def class_of_folders(files: DataFiles) -> dict[str, str]:
    """The class of each folder that holds images. Empty if there would be fewer than two classes."""
    classes = {folder: place.label for folder, place in _places(files).items()}
    labels = set(classes.values())
    # A folder called images is no class, and so neither are the previews or crops beside it.
    by_choice = files.settings.format == "folders" or files.family == "classification"
    if len(labels) < 2 or (not by_choice and any(_holds_all_images(label) for label in labels)):
        return {}
    return classes


def _holds_all_images(label: str) -> bool:
    return bool(IMAGE_FOLDER.fullmatch(label)) and label.lower() != "image"  # a class beside text and table


def masks_beside_classes(files: DataFiles) -> set[str]:
    """The masks that show the data to be for segmentation. Those in a named class's own folder do not."""
    masks = _masks(files)
    classes = class_of_folders(files) if masks else {}
    if are_numbered(classes.values()):
        return masks
    paths = [(folder.split("/"), label) for folder, label in classes.items()]
    class_folders = tuple({"/".join(parts[: parts.index(label) + 1]) + "/" for parts, label in paths})
    return {name for name in masks if not name.startswith(class_folders)}


def _masks(files: DataFiles) -> set[str]:
    """Scans may look like masks, so a folder of nothing else is a class unless its name says otherwise."""
    if not files.masks:
        return set()
    photo_folders = {posixpath.dirname(name) for name in files.images if name not in files.masks}
    return {name for name in files.masks if posixpath.dirname(name) in photo_folders or is_named_as_mask(name)}


def _photos(files: DataFiles) -> list[str]:
    masks = _masks(files)
    return [name for name in files.images if name not in masks]


def read(files: DataFiles, names: list[str], findings: Findings) -> Reading:
    places = _places(files)
    images = []
    for name in names:
        place = places[posixpath.dirname(name)]
        images.append(Annotated(name, files.source(name), name, Instances.of_classes(place.label), split=place.split))
    nested = [folder for folder, place in places.items() if _lies_inside_class_folder(folder, place)]
    if nested:
        message = (
            f"has folders inside its class folders, which are read as part of class '{places[nested[0]].label}' "
            "and the like; if they are the classes, move them up"
        )
        findings.warn("nested_folders", nested[0], message)
    return Reading("multilabel" if files.names_one_class is False else "classification", images, "folder names")


def _lies_inside_class_folder(folder: str, place: _Place) -> bool:
    """True of cat/video1, but not of cat/train or cat/images."""
    own_name = posixpath.basename(folder)
    is_split_folder = place.split and split_named(own_name)
    return own_name != place.label and not is_split_folder and not IMAGE_FOLDER.fullmatch(own_name)


def _places(files: DataFiles) -> dict[str, _Place]:
    """The split and class of each folder that has both images and a class."""
    folders = sorted({posixpath.dirname(name) for name in _photos(files)})
    paths_by_split: dict[str | None, dict[str, list[str]]] = defaultdict(dict)
    for folder, split in _splits(folders).items():
        if parts := _path_without_split(folder, split, folders):
            paths_by_split[split][folder] = parts
    places = {}
    for split, paths in paths_by_split.items():
        depth = _class_depth(list(paths.values()))
        for folder, parts in paths.items():
            if len(parts) > depth:  # an image lying beside the class folders belongs to none of them
                places[folder] = _Place(split, parts[depth])
    unlabelled = _unlabelled_splits(list(places.values()))
    places = {folder: place for folder, place in places.items() if place.split not in unlabelled}
    labelled = {folder: place for folder, place in places.items() if not _NO_CLASS.fullmatch(place.label)}
    # Beside a single other class, it may be a class itself: bottles with and without a label.
    return labelled if len({place.label for place in labelled.values()}) > 1 else places


def _path_without_split(folder: str, split: str | None, folders: list[str]) -> list[str]:
    """The parts of a folder's path that may name its class."""
    parts = folder.split("/") if folder else []
    if not split:
        return parts
    position = [split_named(part) for part in parts].index(split)
    if below := parts[position + 1 :]:  # train/cat
        return below
    if any(other.startswith(folder + "/") for other in folders):  # train itself, with class folders inside
        return []
    return parts[:position]  # cat/train


def _class_depth(paths: list[list[str]]) -> int:
    """How many wrapper folders, which all paths share, lie above the class folders."""
    parents = {tuple(parts[:depth]) for parts in paths for depth in range(len(parts))}
    leaves = [parts for parts in paths if tuple(parts) not in parents]
    shared = len(posixpath.commonprefix(leaves))
    shortest = min(map(len, leaves))
    return min(shared, shortest - 1)


def _unlabelled_splits(places: list[_Place]) -> set[str | None]:
    """The splits whose only folder is no class of train, such as test/unlabelled."""
    trained = {place.label.casefold() for place in places if place.split == "train"}
    if not trained:
        return set()
    labels_by_split = defaultdict(set)
    for place in places:
        labels_by_split[place.split].add(place.label)
    return {
        split for split, labels in labels_by_split.items() if len(labels) == 1 and min(labels).casefold() not in trained
    }


def _splits(folders: list[str]) -> dict[str, str | None]:
    """A class may itself be called `train` or `test`, so a folder of images names a split only beside a real one."""
    above = splits_of_paths({posixpath.dirname(folder) for folder in folders})
    own = {folder: split_named(posixpath.basename(folder), strict=True) for folder in folders}
    if any(above.values()):
        return {folder: above[posixpath.dirname(folder)] or own[folder] for folder in folders}
    parents = {posixpath.dirname(folder) for folder in folders}
    if all(own[folder] for folder in folders if folder not in parents):
        return own
    return dict.fromkeys(folders)


def write(images: Sequence[Annotated], classes: Sequence[str] = ()) -> dict[str, bytes]:
    """The images themselves, each in the folder of its class. Their names must differ without their folders."""
    contents = {}
    for image in images:
        for label in image.labels:
            contents[f"{folder_name(label)}/{posixpath.basename(image.name)}"] = read_source(image.source)
    return contents


def folder_name(label: str) -> str:
    """The label, with an underscore for whatever cannot stand in a folder's name."""
    shortened = label.encode(errors="replace")[:_LONGEST_FOLDER_BYTES].decode(errors="ignore")
    return re.sub(r"^__", "_", _UNFIT_FOR_A_FOLDER.sub("_", shortened)) or "_"


FORMAT = Format(
    name="folders",
    description="two or more class folders",
    tasks=("classification",),
    find=find,
    read=read,
    write=write,
    labels_are_folders=True,
)

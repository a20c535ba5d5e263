"""Which image an annotation means. Names are only ever looked up among the listed images, never opened as paths."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from shardline.core.images import IMAGE_SUFFIXES
from shardline.core.text.display import quoted
from shardline.dataset.annotations import Unusable
from shardline.dataset.files.image_folders import IMAGE_FOLDER, Clues, Folder, ImageFolders, lies_within, place_of
from shardline.dataset.files.split_names import deepest_split, split_named

_ANCHORED = re.compile(r"[/\\~.]|\w+:")  # a path that starts elsewhere, or a URL
_UPLOAD_PREFIX = re.compile(r"(?!(19|20)\d{6})[0-9a-f]{8}(-|__)")  # Label Studio's, which is no date
_MOST_TO_RANK = 50  # so many equal namesakes are ambiguous, and ranking them for each would take quadratic time


def _fold(path: str) -> str:
    """The same for every way in which tools and file systems spell one name."""
    return unicodedata.normalize("NFC", unquote(path.strip())).replace("\\", "/").casefold()


def _stem(file: str) -> str:
    return without_suffix(file).strip() if file.endswith(IMAGE_SUFFIXES) else file.strip()


def without_suffix(name: str) -> str:
    return name.rpartition(".")[0]


def stem_of(path: str) -> str:
    """A file's name without its folders and without an image suffix, in one spelling."""
    return _stem(_fold(path).rpartition("/")[2])


@lru_cache(maxsize=4096)
def _parts(folded_folder: str) -> Folder:
    return tuple(part for part in folded_folder.split("/") if part not in ("", ".", ".."))


def _folder_and_file(path: str) -> tuple[Folder, str]:
    folder, _, file = _fold(path).rpartition("/")
    return _parts(folder), file


def _folder(path: str) -> Folder:
    return _folder_and_file(path)[0]


def without_upload_prefix(file: str) -> str:
    prefix = _UPLOAD_PREFIX.match(file)
    return file[prefix.end() :] if prefix else file


class ImageIndex:
    def __init__(self, images: list[str], masks: Collection[str] = (), label_files: Iterable[str] = ()) -> None:
        """`masks` are among `images`, and are found only by their exact names."""
        self._names = set(images)
        self._masks = masks
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        for name in images:
            self._by_stem[stem_of(name)].append(name)
        # Every video has a frame 0001, so shared stems are also indexed by their folder.
        self._namesakes: dict[str, dict[Folder, list[str]]] = defaultdict(lambda: defaultdict(list))
        self._namesake_files: set[str] = set()
        for stem, names in self._by_stem.items():
            for name in names if len(names) > 1 else ():
                folder, file = _folder_and_file(name)
                self._namesakes[stem][folder].append(name)
                self._namesake_files.add(file)
        image_folders = {posixpath.dirname(name) for name in images if name not in masks}
        label_kinds = {(posixpath.dirname(name), name.rpartition(".")[2].lower()) for name in label_files}
        self._folders = ImageFolders(
            (_parts(_fold(folder)) for folder in image_folders),
            ((_parts(_fold(folder)), suffix) for folder, suffix in label_kinds),
        )

    def has(self, reference: str) -> bool:
        """Whether an image in any folder has this name."""
        stem = stem_of(reference)
        return stem in self._by_stem or without_upload_prefix(stem) in self._by_stem

    def has_namesake(self, annotation: str) -> bool:
        """Whether an image in any folder has this file's name, apart from the suffix."""
        return self.has(self._own_name(annotation))

    def _own_name(self, annotation: str) -> str:
        """What an annotation's own name calls its image. 7.png.txt may belong to 7.png, or to 7.png.jpg."""
        name = without_suffix(posixpath.basename(annotation))
        if name.lower().endswith(IMAGE_SUFFIXES) and (longer := self._by_stem.get(_fold(name))):
            return name + posixpath.splitext(longer[0])[1]
        return name

    def beside(self, annotation: str, stated: str = "") -> str | None:
        """The image with the annotation file's own name. `stated` is the file name or path written inside it."""
        reference = self._own_name(annotation)
        *stated_folders, stated_file = re.split(r"[/\\]", stated)
        own_place = self._folders.own_place(_folder(annotation))
        if stem_of(stated) == stem_of(reference):
            reference = stated_file  # its suffix tells 7.jpg from 7.png
            if not own_place and posixpath.join(posixpath.dirname(annotation), stated_file) not in self._names:
                # Images are often moved into splits after labelling, so only the other folders still tell.
                telling = [part for part in stated_folders if place_of((part.lower(),)) and not split_named(part)]
                reference = "/".join([*telling, stated_file])
        image = self.find(reference, annotation)
        if not image or lies_within(_folder(image), own_place):
            return image
        # monday/7.xml lies among images of its own, so it describes tuesday/7.jpg only by naming it over monday/7.png.
        passed_over = any(lies_within(_folder(name), own_place) for name in self._by_stem[stem_of(image)])
        return image if passed_over else None

    def surely_beside(self, annotation: str) -> str | None:
        """As `beside`, but None where several images could be meant."""
        try:
            return self.beside(annotation)
        except Unusable:
            return None

    def find(self, reference: str, origin: str) -> str | None:
        """The image that the file `origin` calls `reference`: a name or any path, with or without its suffix."""
        nearby = posixpath.normpath(posixpath.join(posixpath.dirname(origin), reference))
        if nearby in self._names and ("/" in reference or nearby not in self._masks):
            return nearby
        if "/" in reference and reference in self._names:
            return reference
        written, file = _folder_and_file(reference)
        stem = _stem(file)
        if stem not in self._by_stem:  # exports name the uploads, while people keep the originals
            original = without_upload_prefix(file)
            return self.find(original, origin) if _stem(original) in self._by_stem else None
        origin_folder, origin_file = _folder_and_file(origin)
        origin_stem, _, origin_suffix = origin_file.rpartition(".")
        names_a_folder = origin_stem != stem and self._folders.has_part(origin_stem)
        clues = Clues(written, origin_folder, origin_suffix, origin_stem if names_a_folder else "")

        if file in self._namesake_files:  # an exact name and suffix beats nearness
            for candidates in self._nearest_first(stem, clues):
                if exact := [name for name in candidates if _folder_and_file(name)[1] == file]:
                    photos = [name for name in exact if name not in self._masks]
                    return _closest(photos or exact, reference, origin, clues)
        for candidates in self._nearest_first(stem, clues):
            if photos := [name for name in candidates if name not in self._masks]:
                return _closest(photos, reference, origin, clues)
        return None

    def _nearest_first(self, stem: str, clues: Clues) -> Iterator[list[str]]:
        """Ever wider lists of the images with this stem, in folders that the clues do not rule out."""
        if stem not in self._namesakes:
            yield [name for name in self._by_stem[stem] if self._folders.is_possible(_folder(name), clues)]
            return
        by_folder = self._namesakes[stem]
        for likely in self._folders.likely(clues):
            folders = [folder for folder in by_folder.keys() & likely if self._folders.is_possible(folder, clues)]
            yield [name for folder in folders for name in by_folder[folder]]
        yield [name for folder in by_folder.keys() & self._folders.possible(clues) for name in by_folder[folder]]

    def find_all(self, references: Iterable[str], origin: str) -> dict[str, str | Unusable | None]:
        """`find` for all that one file names, which shows what a single name cannot: to whom a folder belongs."""
        found: dict[str, str | Unusable | None] = {}
        for reference in references:
            try:
                found[reference] = self.find(reference, origin)
            except Unusable as fault:
                found[reference] = fault
        folders = {reference: _folder(image) for reference, image in found.items() if isinstance(image, str)}
        for reference in _strays(folders, self._folders.own_place(_folder(origin))):
            found[reference] = None
        return found


def _strays(folders: dict[str, Folder], own_place: Folder) -> list[str]:
    """The references whose own image is gone, and which found a namesake. `folders` says where each was found."""
    at_home = sum(lies_within(folder, own_place) for folder in folders.values())
    stays_at_home = at_home > 0.8 * len(folders)
    named_folders = set()
    misnamed = []
    strays = []
    for reference, folder in folders.items():
        written = place_of(_folder(reference))
        if not written:
            if stays_at_home and not lies_within(folder, own_place):
                strays.append(reference)
        elif written[-1] in folder:
            named_folders.add(folder)
        elif not _ANCHORED.match(reference):
            misnamed.append(reference)
    return strays + [reference for reference in misnamed if folders[reference] in named_folders]


class _Closeness(NamedTuple):
    """The signs that an image is the one meant. Earlier fields outrank later ones."""

    same_place: bool
    shared_last_folders: int
    same_split: bool
    same_folder: bool
    same_last_place: bool
    shared_folders: int
    same_spelling: bool
    in_image_folder: bool  # JPEGImages before SegmentationClass


def _closest(candidates: list[str], reference: str, origin: str, clues: Clues) -> str:
    if len(candidates) == 1:
        return candidates[0]
    if len(candidates) > _MOST_TO_RANK:
        second, best = sorted(candidates)[-2:]
    else:
        ranked = sorted((_closeness(name, reference, origin, clues), name) for name in candidates)
        (second_closeness, second), (best_closeness, best) = ranked[-2:]
        if second_closeness != best_closeness:
            return best
    cause = f"{quoted(reference)} could be {second} or {best}; set data.images or rename one"
    raise Unusable("ambiguous_image", cause)


def _closeness(image: str, reference: str, origin: str, clues: Clues) -> _Closeness:
    folder, file = _folder_and_file(image)
    place = place_of(clues.origin + clues.written)
    # The name of train.csv tells a split, but not that of train_7.xml, which is only its image's name.
    origin_stem = stem_of(without_suffix(origin))
    split = split_named(origin_stem) if origin_stem != _stem(file) else None
    split = split or deepest_split(clues.origin, strict=True)
    return _Closeness(
        same_place=place_of(folder) == place,
        shared_last_folders=len(posixpath.commonprefix([folder[::-1], clues.written[::-1]])),
        same_split=split is not None and split in map(split_named, folder),
        same_folder=folder == clues.origin,
        same_last_place=place_of(folder)[-1:] == place[-1:],
        shared_folders=len(set(folder) & {*clues.origin, clues.origin_stem}),
        same_spelling=posixpath.basename(image).startswith(posixpath.basename(reference)),
        in_image_folder=any(map(IMAGE_FOLDER.fullmatch, folder)),
    )

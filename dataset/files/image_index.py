"""Which image an annotation means. Names are only ever looked up among the listed images, never opened as paths."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from typing import NamedTuple
from urllib.parse import unquote

from shardline.core.text.display import quoted
from shardline.dataset.annotations import Unusable
from shardline.dataset.files.split_names import deepest_split, split_named
from shardline.vision.images import IMAGE_SUFFIXES

# Folders that tell images from annotations, and so differ between the two files of a pair.
_ROLE = re.compile(r"(jpeg|png)?(images?|imgs?)|annotations?|annots?|anns?|labels?|xmls?|\.\.?|")


def _fold(path: str) -> str:
    """The same for every way in which tools and file systems spell one name."""
    return unicodedata.normalize("NFC", unquote(path.strip())).replace("\\", "/").casefold()


def _stem(folded: str) -> str:
    base = folded.rpartition("/")[2]
    return without_suffix(base) if base.endswith(IMAGE_SUFFIXES) else base


def without_suffix(name: str) -> str:
    return name.rpartition(".")[0]


def stem_of(path: str) -> str:
    """A file's name without its folders and without an image suffix, in one spelling."""
    return _stem(_fold(path))


def _place(folded: str) -> str:
    """The folders that an image shares with its annotation: `monday` for monday/images/7.jpg."""
    return "/".join(part for part in folded.split("/")[:-1] if not _ROLE.fullmatch(part))


class ImageIndex:
    def __init__(self, images: list[str]) -> None:
        self._names = set(images)
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        for name in images:
            self._by_stem[stem_of(name)].append(name)
        self._places = {_place(_fold(name)) for name in images} - {""}
        # Every video has a frame 0001, so shared stems are also indexed by their folder.
        self._by_folder: dict[tuple[str, str], list[str]] = defaultdict(list)
        for stem, names in self._by_stem.items():
            if len(names) == 1:
                continue
            for name in names:
                place = _place(_fold(name))
                for key in {place, _last_folder(place)}:
                    self._by_folder[stem, key].append(name)

    def has(self, reference: str) -> bool:
        """Whether an image in any folder has this name."""
        return stem_of(reference) in self._by_stem

    def has_namesake(self, annotation: str) -> bool:
        """Whether an image in any folder has this file's name, apart from the suffix."""
        return self.has(without_suffix(annotation))

    def beside(self, annotation: str, stated: str = "") -> str | None:
        """The image with the annotation file's own name. `stated` is the file name written inside it."""
        reference = without_suffix(posixpath.basename(annotation))
        is_bare_name = "/" not in stated and "\\" not in stated
        if is_bare_name and stem_of(stated) == stem_of(reference):
            reference = stated  # its suffix tells 7.jpg from 7.png
        image = self.find(reference, annotation)
        # monday/7.xml lies among images of its own, so it does not describe tuesday/7.jpg.
        place = _place(_fold(annotation))
        if image and place in self._places and not f"{_place(_fold(image))}/".startswith(f"{place}/"):
            return None
        return image

    def find(self, reference: str, origin: str) -> str | None:
        """The image that the file `origin` calls `reference`: a name or any path, with or without its suffix."""
        nearby = posixpath.normpath(posixpath.join(posixpath.dirname(origin), reference))
        if nearby in self._names:
            return nearby
        candidates = self._by_stem.get(stem_of(reference))
        if not candidates:
            return None
        if len(candidates) == 1:
            image = candidates[0]
        elif "/" in reference and reference in self._names:
            return reference
        else:
            image = _closest(self._in_likely_folder(reference, nearby) or candidates, reference, origin)
        return None if _in_another_split(image, reference, origin) else image

    def _in_likely_folder(self, reference: str, nearby: str) -> list[str]:
        """The images of this name in the first folder that has any: beside the annotation, as written, or so named."""
        stem = stem_of(reference)
        place = _place(_fold(nearby))
        written_place = _place(_fold(reference)) or place
        for key in (place, written_place, _last_folder(place)):
            if images := self._by_folder.get((stem, key)):
                return images
        return []


def _last_folder(place: str) -> str:
    """With a leading slash, so that as a key it differs from every whole place."""
    return "/" + posixpath.basename(place)


def _in_another_split(image: str, reference: str, origin: str) -> bool:
    """train/7.xml does not describe test/7.jpg, even when train/7.jpg is gone."""
    if "/" in _fold(reference):
        return False
    annotation_split = _folder_split(origin)
    image_split = _folder_split(image)
    return bool(annotation_split and image_split and annotation_split != image_split)


def _folder_split(path: str) -> str | None:
    return deepest_split(path.split("/")[:-1], strict=True)


class _Closeness(NamedTuple):
    """The signs that an image is the one meant. Earlier fields outrank later ones."""

    shared_last_folders: int
    same_split: bool
    same_folder: bool
    shared_folders: int
    same_file_name: bool
    same_spelling: bool
    in_image_folder: bool  # JPEGImages before SegmentationClass


def _closest(candidates: list[str], reference: str, origin: str) -> str:
    ranked = sorted((_closeness(name, reference, origin), name) for name in candidates)
    best_closeness, best = ranked[-1]
    if len(ranked) > 1:
        second_closeness, second = ranked[-2]
        if second_closeness == best_closeness:
            cause = f"{quoted(reference)} could be {second} or {best}; set data.images or rename one"
            raise Unusable("ambiguous_image", cause)
    return best


def _closeness(image: str, reference: str, origin: str) -> _Closeness:
    *image_folders, image_file = _fold(image).split("/")
    *wanted_folders, wanted_file = _fold(reference).split("/")
    *origin_folders, origin_file = _fold(origin).split("/")
    # The name of train.csv tells a split, but not that of train_7.xml, which is only its image's name.
    origin_stem = _stem(without_suffix(origin_file))
    split = split_named(origin_stem) if origin_stem != _stem(image_file) else None
    split = split or _folder_split(origin)
    return _Closeness(
        shared_last_folders=len(posixpath.commonprefix([image_folders[::-1], wanted_folders[::-1]])),
        same_split=split is not None and split in map(split_named, image_folders),
        same_folder=image_folders == origin_folders,
        shared_folders=len(set(image_folders) & set(origin_folders)),
        same_file_name=image_file == wanted_file,
        same_spelling=posixpath.basename(image).startswith(posixpath.basename(reference)),
        in_image_folder=any(_ROLE.fullmatch(folder) for folder in image_folders),
    )

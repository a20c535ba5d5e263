"""The folders that hold images: in which an annotation's image probably lies, and in which it cannot."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import NamedTuple

from shardline.dataset.files.split_names import deepest_split

Folder = tuple[str, ...]  # the parts of its path, in one spelling

IMAGE_FOLDER = re.compile(r"(?i)(jpeg|png)?(images?|imgs?)")
# Folders that tell images from annotations, and so differ between the two files of a pair.
ROLE = re.compile(rf"{IMAGE_FOLDER.pattern}|annotations?|annots?|anns?|labels?|xmls?|\.\.?|")


@lru_cache(maxsize=4096)
def place_of(folder: Folder) -> Folder:
    """The part of its path that an image shares with its annotation: monday, for monday/images."""
    return tuple(part for part in folder if not ROLE.fullmatch(part))


def lies_within(folder: Folder, place: Folder) -> bool:
    return place_of(folder)[: len(place)] == place


def series_of(name: str) -> str:
    """The same for day1 and day2. Empty for a name that is not a word with a number."""
    shape = re.sub(r"\d+", "#", name)
    return shape if shape != name and any(map(str.isalpha, name)) else ""


def are_numbered(names: Collection[str]) -> bool:
    """Whether folders are called like day1 and day2, or by dates, rather than like classes. 0 to 9 are classes."""
    return all(re.search(r"\d", name) and not name.isdigit() for name in names)


class Clues(NamedTuple):
    """All that an annotation tells of its image's folder. Many annotations share one, so answers are cached by it."""

    written: Folder  # in the annotation
    origin: Folder  # of the annotation file
    origin_suffix: str
    origin_stem: str  # if a folder has that name, as for seq1.json; otherwise empty


class ImageFolders:
    def __init__(self, folders: Iterable[Folder], label_files: Iterable[tuple[Folder, str]]) -> None:
        """`label_files` are the folders and suffixes of the files that may be annotations."""
        self._all = set(folders)
        self._label_places = {(place_of(folder), suffix) for folder, suffix in label_files}
        self._at_place: dict[Folder, set[Folder]] = defaultdict(set)
        self._with_part: dict[str, set[Folder]] = defaultdict(set)
        self._series: dict[str, set[str]] = defaultdict(set)
        for folder in self._all:
            self._at_place[place_of(folder)].add(folder)
            for part in folder:
                self._with_part[part].add(folder)
                self._series[series_of(part)].add(part)
        self.likely = lru_cache(maxsize=64)(self._likely)
        self.possible = lru_cache(maxsize=64)(self._possible)
        self.is_possible = lru_cache(maxsize=4096)(self._is_possible)

    def has_part(self, name: str) -> bool:
        return name in self._with_part

    def own_place(self, origin: Folder) -> Folder:
        """The place of an annotation that lies among images of its own. Empty for any other."""
        place = place_of(origin)
        return place if place in self._at_place else ()

    def _likely(self, clues: Clues) -> list[set[Folder]]:
        """The folders at the annotation's own place, and then those that have most of the clues in their paths."""
        place = place_of(clues.origin + clues.written)
        narrowed: set[Folder] = set()
        for part in (*reversed(place), clues.origin_stem):
            with_part = self._with_part.get(part, set())
            narrowed = (narrowed & with_part or narrowed) if narrowed else with_part
        return [self._at_place.get(place, set()), narrowed]

    def _possible(self, clues: Clues) -> set[Folder]:
        return {folder for folder in self._all if self._is_possible(folder, clues)}

    def _is_possible(self, folder: Folder, clues: Clues) -> bool:
        if clues.written:
            return not self._names_another_folder(clues.written, folder)
        # train/7.xml does not describe test/7.jpg, even when train/7.jpg is gone.
        origin_split = deepest_split(clues.origin, strict=True)
        if origin_split and deepest_split(folder, strict=True) not in (None, origin_split):
            return False
        # Nor does monday/labels.json describe tuesday/7.jpg, if tuesday has such a file too.
        own_place = self.own_place(clues.origin)
        has_own_labels = (place_of(folder), clues.origin_suffix) in self._label_places
        return lies_within(folder, own_place) or not has_own_labels

    def _names_another_folder(self, written: Folder, folder: Folder) -> bool:
        """A path may start on another machine. It rules a folder out only by naming a different one of the data."""
        walked: set[str] = set()
        for part in reversed(written):
            walked.add(part)
            if part in folder:
                continue
            if any(walked.issubset(other) for other in self._with_part.get(part, ())):
                return True
            # day1 is not day2, even if day1 is gone. Higher up, a lone set_v2 may be set_v1 under a new name.
            series = series_of(part)
            in_series = any(series_of(own) == series for own in folder if own not in written)
            return bool(series) and in_series and (len(walked) == 1 or len(self._series[series]) > 1)
        return False

"""Which image an annotation means. Names are only ever looked up among the listed images, never opened as paths."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from urllib.parse import unquote

from shardline.core.text.strings import quoted
from shardline.dataset.annotations import Untrusted
from shardline.dataset.files.split_names import split_named
from shardline.vision.images import IMAGE_SUFFIXES

# Folders that tell images from annotations, and so differ between the two files of a pair.
_ROLE = re.compile(r"(jpeg|png)?(images?|imgs?)|annotations?|annots?|anns?|labels?|xmls?|\.\.?|")


def _fold(path: str) -> str:
    """The same for every way in which tools and file systems spell one name."""
    return unicodedata.normalize("NFC", unquote(path.strip())).replace("\\", "/").casefold()


def _stem(folded: str) -> str:
    base = folded.rpartition("/")[2]
    return base.rpartition(".")[0] if base.endswith(IMAGE_SUFFIXES) else base


def stem_of(path: str) -> str:
    return _stem(_fold(path))


def _place(folded: str) -> str:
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
            for name in names if len(names) > 1 else ():
                place = _place(_fold(name))
                for key in {place, "/" + posixpath.basename(place)}:
                    self._by_folder[stem, key].append(name)

    def has(self, reference: str) -> bool:
        return stem_of(reference) in self._by_stem

    def beside(self, annotation: str, stated: str = "") -> str | None:
        """The image with the annotation file's own name. `stated` is the file name written inside it."""
        base = posixpath.basename(annotation).rpartition(".")[0]
        with_ending = stem_of(stated) == stem_of(base) and not set(stated) & set("/\\")
        image, place = self.find(stated if with_ending else base, annotation), _place(_fold(annotation))
        # monday/7.xml lies among images of its own, so it does not describe tuesday/7.jpg.
        apart = image and place in self._places and not f"{_place(_fold(image))}/".startswith(f"{place}/")
        return None if apart else image

    def find(self, reference: str, origin: str) -> str | None:
        """The image that the file `origin` calls `reference`: a name or any path, with or without its ending."""
        nearby = posixpath.normpath(posixpath.join(posixpath.dirname(origin), reference))
        if nearby in self._names:
            return nearby
        wanted, stem = _fold(reference), stem_of(reference)
        candidates = self._by_stem.get(stem, [])
        if len(candidates) < 2:
            return candidates[0] if candidates and not self._elsewhere(candidates[0], wanted, origin) else None
        if "/" in reference and reference in self._names:
            return reference
        place = _place(_fold(nearby))
        keys = (place, _place(wanted) or place, "/" + posixpath.basename(place))
        candidates = next(filter(None, (self._by_folder.get((stem, key)) for key in keys)), candidates)
        ranked = sorted((_closeness(name, reference, origin), name) for name in candidates)
        if len(ranked) > 1 and ranked[-1][0] == ranked[-2][0]:
            cause = f"{quoted(reference)} could be {ranked[-2][1]} or {ranked[-1][1]}; set data.images or rename one"
            raise Untrusted("ambiguous_image", cause)
        return None if self._elsewhere(ranked[-1][1], wanted, origin) else ranked[-1][1]

    @staticmethod
    def _elsewhere(image: str, wanted: str, origin: str) -> bool:
        """train/7.xml does not describe test/7.jpg, even when train/7.jpg is gone."""
        here, there = _folder_split(wanted) or _folder_split(origin), _folder_split(image)
        return "/" not in wanted and bool(here and there and here != there)


def _folder_split(path: str) -> str | None:
    return next(filter(None, (split_named(part, strict=True) for part in reversed(path.split("/")[:-1]))), None)


def _closeness(image: str, reference: str, origin: str) -> tuple[int, ...]:
    parts, wanted, near = _fold(image).split("/"), _fold(reference).split("/"), _fold(origin).split("/")
    shared_end = posixpath.commonprefix([parts[-2::-1], wanted[-2::-1]])
    table = _stem(near[-1].rpartition(".")[0])
    split = (table != _stem(parts[-1]) and split_named(table)) or _folder_split(origin)
    return (
        len(shared_end),
        split is not None and split in map(split_named, parts[:-1]),
        parts[:-1] == near[:-1],
        len(set(parts[:-1]) & set(near[:-1])),
        parts[-1] == wanted[-1],
        posixpath.basename(image).startswith(posixpath.basename(reference)),
        any(_ROLE.fullmatch(part) for part in parts[:-1]),  # JPEGImages before SegmentationClass
    )

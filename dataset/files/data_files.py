"""The files of a data set under one set of names, whether they lie in a folder or a zip."""

import os
import posixpath
import re
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager
from functools import cached_property
from typing import IO

from shardline.core import storage
from shardline.core.data.dataset import TaskName
from shardline.core.data.sources import READ_ERRORS, Source, open_source
from shardline.core.errors import bad_input
from shardline.core.images import IMAGE_SUFFIXES
from shardline.core.settings.data import DataSettings, is_anchored
from shardline.core.text.decoding import (
    Decoded,
    declared_encoding,
    decode,
    foreign_words,
    guess_encoding,
    whole_characters,
)
from shardline.core.text.display import printable
from shardline.dataset import limits
from shardline.dataset.annotations import Findings, Unusable, unreadable
from shardline.dataset.files.image_index import ImageIndex, stem_of
from shardline.dataset.files.masks import find_masks
from shardline.dataset.files.zips import list_zip
from shardline.store.root import MARKER
from shardline.tasks import TASKS

RECORD_NAME = re.compile(r"(?i)(\.(tf)?rec(ords?)?(-\d+(-of-\d+)?)?|-\d+-of-\d+)(\.gz)?$")
_OTHER_IMAGES = (".heic", ".heif", ".avif", ".jxl", ".jp2", ".dcm", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".exr")
UNSUPPORTED_IMAGES = tuple(suffix for suffix in _OTHER_IMAGES if suffix not in IMAGE_SUFFIXES)
PROSE_NAME = re.compile(r"(?i)(read_?me|licen[cs]e|attribution|credits?|citation|md5|sha\d+|checksum)[^/]*$")
_OTHER_ARCHIVES = (".tar", ".tgz", ".tar.gz", ".7z", ".rar")
_TEXTS = (".xml", ".txt", ".json", ".csv", ".yaml", ".yml", ".pbtxt")
_MOST_FILES_FOR_ENCODING = 2000
_MOST_BYTES_FOR_ENCODING = 250_000  # of each of those files
_LITTER = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini"}


class DataFiles:
    """Names are relative to the data folder. Only what is listed here is ever opened, so no annotation leads out."""

    def __init__(
        self, data: str, settings: DataSettings, exclude: Collection[str] = (), usual_task: TaskName | None = None
    ) -> None:
        """`usual_task` is what data.task=auto comes to if the labels are of its family, and allow it."""
        self.data = data
        self.settings = settings
        wanted = usual_task if settings.task == "auto" else settings.task
        task = TASKS[wanted] if wanted else None
        self.family = task.family if task and settings.task != "auto" else None  # the labels that are asked for
        self.keeps_masks = bool(task and task.has_masks)
        self.names_one_class = task.names_one_class if task and not task.has_boxes else None  # None: the labels tell
        self.folder = data  # where `data` is an annotation file, the folder around it
        self.sizes: dict[str, int] = {}  # of every file, by name
        self.md5s: dict[str, str] = {}  # by location, where a bucket's listing tells them
        self._exclude = exclude
        self._fetched: dict[str, str] = {}  # the local copies of a bucket's annotations
        self._members: dict[str, str] = {}  # what the zip calls each file
        self._outside: dict[str, str] = {}  # the locations of files that a setting brought in
        self._image_scope = ""
        self._zip_names = Decoded("", guessed="")  # those whose encoding had to be guessed
        self.annotation_scope = ""  # the file or folder that annotations are taken from; empty for all of the data

        if storage.is_folder(data):
            self._add_folder(data, "")
        elif not storage.is_file(data):
            raise bad_input(data, "there is no such file or folder", "Give the folder that holds the labelled images.")
        elif data.lower().endswith(".zip"):
            self._add_zip(data)
        elif data.lower().endswith((*_OTHER_ARCHIVES, *IMAGE_SUFFIXES)):
            raise bad_input(data, "this is not a folder, a .zip or an annotation file", "Give the unpacked folder.")
        else:
            self._add_annotation_file(data)

        if settings.images:
            self._image_scope = self.locate(settings.images, "data.images")
        if settings.annotations:
            self.annotation_scope = self.locate(settings.annotations, "data.annotations")

    def _add_annotation_file(self, location: str) -> None:
        self.folder, name = posixpath.split(location)
        if self.settings.format == "tfrecord" or RECORD_NAME.search(name):
            # Records hold their own images, so only a lone label map beside them matters.
            label_maps = _data_names([other for other in storage.children(self.folder) if other.endswith(".pbtxt")])
            if len(label_maps) == 1:
                self.sizes[label_maps[0]] = storage.size(storage.join(self.folder, label_maps[0]))
        else:
            self._add_folder(self.folder, "")
        self.sizes[name] = storage.size(location)
        self.annotation_scope = name

    def _add_folder(self, folder: str, prefix: str) -> None:
        exclude = [location for location in self._exclude if location != folder]
        listed = {info.name: info for info in storage.list_files(folder, exclude)}
        files = [listed[name] for name in _data_names(listed)]
        for info in files:
            self.sizes[posixpath.join(prefix, info.name)] = info.size
            if prefix:
                self._outside[posixpath.join(prefix, info.name)] = storage.join(folder, info.name)
        if storage.is_remote(folder):
            self.md5s |= {storage.join(folder, info.name): info.md5 for info in files if info.md5}
            # Readers open annotations one by one, so they are fetched together first.
            texts = [info for info in files if info.name.lower().endswith(_TEXTS)]
            texts = [info for info in texts if info.size <= limits.MAX_TABLE_BYTES]
            copy = storage.local_selection(folder, texts)
            self._fetched |= {posixpath.join(prefix, info.name): storage.join(copy, info.name) for info in texts}

    def _open(self, name: str) -> AbstractContextManager[IO[bytes]]:
        return open_source(Source(self._fetched[name]) if name in self._fetched else self.source(name))

    def _add_zip(self, location: str) -> None:
        members, self._zip_names = list_zip(location, self.settings.encoding or "")
        for name in _data_names(members):
            self.sizes[name] = members[name].file_size
            self._members[name] = members[name].filename

    def locate(self, path: str, setting: str) -> str:
        """The name of a file or folder that the user chose: in DATA if it is there, or else wherever it is."""
        inside = posixpath.normpath(path.replace("\\", "/"))
        if inside == ".":
            return ""
        if not is_anchored(path) and any(_within(name, inside) for name in self.sizes):
            return inside
        places = [] if is_anchored(path) else [storage.absolute(storage.join(self.folder, path))]
        for location in [*places, storage.absolute(path)]:
            if location == self.folder:
                return ""
            name = self._relative_name(location)
            if storage.is_file(location):
                self.sizes[name] = storage.size(location)
                self._outside[name] = location
                return name
            if storage.is_folder(location):
                self._add_folder(location, name)
                return name
        raise bad_input(path, f"there is no such file or folder, here or in {self.folder}", f"Correct {setting}.")

    def _relative_name(self, location: str) -> str:
        if storage.is_remote(location) == storage.is_remote(self.folder):
            return os.path.relpath(location, self.folder)
        # Between a bucket and a disk no relative path exists, and one from the working folder would vary.
        return f"../{posixpath.basename(location)}"

    @cached_property
    def images(self) -> list[str]:
        return [name for name in self.ending_in(*IMAGE_SUFFIXES) if _within(name, self._image_scope)]

    @cached_property
    def masks(self) -> set[str]:
        """Those of `images` that are segmentation masks of others."""
        return find_masks(self.images, lambda name: self._start(name, limits.MAX_SIDECAR_BYTES))

    @cached_property
    def index(self) -> ImageIndex:
        return ImageIndex(self.images, self.masks, self.ending_in(*_TEXTS))

    @cached_property
    def _unsupported_by_stem(self) -> dict[str, str]:
        return {stem_of(name.rpartition(".")[0]): name for name in self.ending_in(*UNSUPPORTED_IMAGES)}

    def missing_image(self, reference: str, message: str) -> Unusable:
        """Why an annotation has no image: `message`, unless the image is there but of a kind that is not read."""
        stem = stem_of(reference)
        if name := self._unsupported_by_stem.get(stem) or self._unsupported_by_stem.get(stem.rpartition(".")[0]):
            return Unusable("unsupported_image", f"its image {name} is of a kind that is not read; convert it to JPEG")
        return Unusable("missing_image", message)

    def note_guessed_names(self, findings: Findings) -> None:
        if self._zip_names.guessed:
            findings.repaired("encoding", "", f"the names in the zip are {_guess_explained(self._zip_names)}")

    def forget_listing(self) -> None:
        """Frees memory once the annotations are read. No file can be found by name afterwards."""
        self.sizes = {}
        self._members = {}
        self._outside = {}
        self._fetched = {}
        self.images = []
        self.masks = set()
        self.index = ImageIndex([])

    def ending_in(self, *suffixes: str) -> list[str]:
        return sorted(name for name in self.sizes if name.lower().endswith(suffixes))

    def annotations(self, *suffixes: str) -> list[str]:
        """The files with one of these suffixes, among those that annotations are taken from."""
        return [name for name in self.ending_in(*suffixes) if _within(name, self.annotation_scope)]

    def source(self, name: str) -> Source:
        if name in self._outside:
            return Source(self._outside[name])
        if name in self._members:
            return Source(self.data, self._members[name])
        return Source(storage.join(self.folder, name))

    def where(self, name: str) -> str:
        """The file in full, for an error."""
        return printable(self._outside.get(name) or storage.join(self.folder, name))

    def head(self, name: str, length: int = 16_384) -> str:
        """The start of a file, to tell its format by."""
        return self._decoded(whole_characters(self._start(name, length))).text

    def _start(self, name: str, length: int) -> bytes:
        """Empty if the file cannot be read."""
        try:
            with self._open(name) as file:
                return file.read(length)
        except READ_ERRORS:
            return b""

    @cached_property
    def _shared_encoding(self) -> str:
        """One file has few words to go by, so the encoding is guessed from an even sample of all."""
        names = [name for name in self.ending_in(*_TEXTS, ".names", ".tsv", ".jsonl") if not PROSE_NAME.search(name)]
        step = 1 + len(names) // _MOST_FILES_FOR_ENCODING
        return guess_encoding(whole_characters(self._start(name, _MOST_BYTES_FOR_ENCODING)) for name in names[::step])

    def _decoded(self, content: bytes) -> Decoded:
        return decode(content, self.settings.encoding or declared_encoding(content), lambda: self._shared_encoding)

    def _decode(self, name: str, content: bytes, findings: Findings) -> str:
        decoded = self._decoded(content)
        if decoded.guessed:
            findings.repaired("encoding", name, _guess_explained(decoded))
        return decoded.text

    def text(self, name: str, findings: Findings, limit: int = limits.MAX_SIDECAR_BYTES) -> str:
        """The annotation of one image as text. A fault costs only that image."""
        return self._decode(name, self.read(name, limit), findings)

    def read(self, name: str, limit: int = limits.MAX_SIDECAR_BYTES) -> bytes:
        """The annotation of one image. A fault costs only that image."""
        if self.sizes[name] > limit:
            raise unreadable(f"the file is larger than the limit of {limit // limits.MB:,} MB")
        try:
            with self._open(name) as file:
                return file.read()
        except READ_ERRORS as error:
            raise unreadable(f"the file cannot be read ({getattr(error, 'strerror', None) or error})") from None

    def ascii_pieces(self, name: str) -> Iterator[str]:
        """A large file's text, a part at a time. Raises Unusable where `whole_set_text` has to decide."""
        if self.sizes[name] > limits.MAX_TABLE_BYTES:
            raise unreadable("the file is too large")
        try:
            with self._open(name) as file:
                while piece := file.read(limits.MB):
                    yield piece.decode("ascii")
        except READ_ERRORS as error:
            raise unreadable(str(error)) from None

    def whole_set_text(self, name: str, findings: Findings, limit: int = limits.MAX_TABLE_BYTES) -> str:
        """The text of a file that the whole data set depends on. A fault is an error."""
        try:
            return self.text(name, findings, limit)
        except Unusable as fault:
            fix = "Divide it into several files." if self.sizes[name] > limit else "Restore it."
            raise bad_input(self.where(name), str(fault), fix) from None


def _guess_explained(decoded: Decoded) -> str:
    return f"not UTF-8; read as {decoded.guessed}: {foreign_words(decoded.text)}. If that is wrong, set data.encoding"


def _within(name: str, scope: str) -> bool:
    return not scope or name == scope or name.startswith(scope + "/")


def _data_names(names: Collection[str]) -> list[str]:
    """Without hidden files, desktop litter and Shardline's own roots."""
    roots = tuple(name.removesuffix(MARKER) for name in names if name.endswith("/" + MARKER))
    return [name for name in names if not name.startswith(roots) and not _is_litter(name)]


def _is_litter(name: str) -> bool:
    return any(part.startswith((".", "~$")) or part in _LITTER for part in name.lower().split("/"))

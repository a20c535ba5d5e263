"""The files of a data set under one set of names, whether they lie in a folder or a zip."""

import os
import posixpath
import re
import zipfile
from collections.abc import Collection
from contextlib import AbstractContextManager
from functools import cached_property
from typing import IO

from shardline.core import storage
from shardline.core.data.sources import READ_ERRORS, Source, open_source, open_zip
from shardline.core.errors import bad_input
from shardline.core.settings.data import DataSettings, is_anchored
from shardline.core.text import strings as text
from shardline.dataset import limits
from shardline.dataset.annotations import Findings, unreadable
from shardline.dataset.files.image_index import ImageIndex
from shardline.vision.images import IMAGE_SUFFIXES

ROOT_MARKER = "shardline-root.json"
RECORD_NAME = re.compile(r"(?i)(\.(tf)?rec(ords?)?(-\d+(-of-\d+)?)?|-\d+-of-\d+)(\.gz)?$")
UNSUPPORTED_IMAGES = (".heic", ".heif", ".avif", ".jxl", ".jp2", ".dcm", ".dng", ".cr2", ".nef")
_TEXTS = (".xml", ".txt", ".json", ".csv", ".yaml", ".yml", ".pbtxt")
_LITTER = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini"}


class DataFiles:
    """Names are relative to the data folder. Only what is listed here is ever opened, so no annotation leads out."""

    def __init__(self, data: str, settings: DataSettings, exclude: Collection[str] = ()) -> None:
        self.data, self.settings = data, settings
        self.sizes: dict[str, int] = {}
        self.md5s: dict[str, str] = {}  # by location, where a bucket's listing tells them
        self._exclude = exclude
        self._fetched: dict[str, str] = {}
        self._members: dict[str, str] = {}
        self._outside: dict[str, str] = {}
        self.folder, single = data, None
        if storage.is_folder(data):
            self._add_folder(data, "")
        elif not storage.is_file(data):
            raise bad_input(data, "there is no such file or folder", "Give the folder that holds the labelled images.")
        elif data.lower().endswith(".zip"):
            self._add_zip(data)
        elif data.lower().endswith((".tar", ".tgz", ".tar.gz", ".7z", ".rar", *IMAGE_SUFFIXES)):
            raise bad_input(data, "this is not a folder, a .zip or an annotation file", "Give the unpacked folder.")
        else:
            self.folder, single = posixpath.split(data)
            if settings.format != "tfrecord" and not RECORD_NAME.search(single):
                self._add_folder(self.folder, "")
            else:  # records hold their own pictures, so only a lone label map beside them matters
                beside = [name for name in storage.children(self.folder) if name.endswith(".pbtxt")]
                if len(beside := _data_names(beside)) == 1:
                    self.sizes[beside[0]] = storage.size(storage.join(self.folder, beside[0]))
            self.sizes[single] = storage.size(data)
        self._image_scope = self.locate(settings.images, "data.images") if settings.images else ""
        self.annotation_scope = (
            self.locate(settings.annotations, "data.annotations") if settings.annotations else single or ""
        )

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
            texts = [f for f in files if f.name.lower().endswith(_TEXTS) and f.size <= limits.MAX_TABLE_BYTES]
            copy = storage.local_selection(folder, texts)
            self._fetched |= {posixpath.join(prefix, info.name): storage.join(copy, info.name) for info in texts}

    def _open(self, name: str) -> AbstractContextManager[IO[bytes]]:
        return open_source(Source(self._fetched[name]) if name in self._fetched else self.source(name))

    def _add_zip(self, location: str) -> None:
        try:
            members = [member for member in open_zip(location).infolist() if not member.is_dir()]
        except READ_ERRORS as error:
            raise bad_input(
                location, f"the zip is cut off or damaged ({error})", "Download or pack it again."
            ) from None
        unpacked = sum(member.file_size for member in members)
        allowed = max(limits.MAX_IMAGE_BYTES, limits.MAX_UNPACK_RATIO * storage.size(location))
        if unpacked > min(allowed, limits.MAX_UNPACKED_BYTES):
            cause = f"the zip unpacks to {unpacked // limits.MB:,} MB, which is past the limit for its size"
            raise bad_input(location, cause, "If you trust it, unpack it and give the folder.")
        by_name = {}
        for member in members:
            name = posixpath.normpath(_member_name(member))
            if member.flag_bits & 1:
                raise bad_input(location, "the zip has a password", "Unpack it and give the folder.")
            if name.startswith(("/", "../")):
                raise bad_input(
                    location, f"the path {text.quoted(name)} leads out of the zip", "Pack the folder again."
                )
            by_name[name] = member
        for name in _data_names(by_name):
            self.sizes[name], self._members[name] = by_name[name].file_size, by_name[name].filename

    def locate(self, path: str, setting: str) -> str:
        """The name of a file or folder that the user chose: in DATA if it is there, or else wherever it is."""
        inside = posixpath.normpath(path.replace("\\", "/"))
        if inside == ".":
            return ""
        if not is_anchored(path) and any(_within(name, inside) for name in self.sizes):
            return inside
        places = [] if is_anchored(path) else [storage.absolute(storage.join(self.folder, path))]
        for location in [*places, storage.absolute(path)]:
            # Between a bucket and a disk no relative path exists, and one from the working folder would vary.
            alike = storage.is_remote(location) == storage.is_remote(self.folder)
            name = os.path.relpath(location, self.folder) if alike else f"../{posixpath.basename(location)}"
            if location == self.folder:
                return ""
            if storage.is_file(location):
                self.sizes[name], self._outside[name] = storage.size(location), location
                return name
            if storage.is_folder(location):
                self._add_folder(location, name)
                return name
        raise bad_input(path, f"there is no such file or folder, here or in {self.folder}", f"Correct {setting}.")

    @cached_property
    def images(self) -> list[str]:
        return sorted(n for n in self.sizes if n.lower().endswith(IMAGE_SUFFIXES) and _within(n, self._image_scope))

    @cached_property
    def index(self) -> ImageIndex:
        return ImageIndex(self.images)

    def forget_listing(self) -> None:
        """Frees memory once the annotations are read. No file can be found by name afterwards."""
        self.sizes, self._members, self._outside, self._fetched = {}, {}, {}, {}
        self.images, self.index = [], ImageIndex([])

    def ending_in(self, *suffixes: str) -> list[str]:
        return sorted(name for name in self.sizes if name.lower().endswith(suffixes))

    def annotations(self, *suffixes: str) -> list[str]:
        return [name for name in self.ending_in(*suffixes) if _within(name, self.annotation_scope)]

    def source(self, name: str) -> Source:
        if name in self._outside:
            return Source(self._outside[name])
        if name in self._members:
            return Source(self.data, self._members[name])
        return Source(storage.join(self.folder, name))

    def where(self, name: str) -> str:
        """The file in full, for an error."""
        return text.printable(self._outside.get(name) or storage.join(self.folder, name))

    def head(self, name: str, length: int = 16_384) -> str:
        """The start of a file, to tell its format by."""
        try:
            with self._open(name) as file:
                return text.decode(file.read(length)).text
        except READ_ERRORS:
            return ""

    def read(self, name: str, limit: int = limits.MAX_SIDECAR_BYTES) -> bytes:
        if self.sizes[name] > limit:
            raise unreadable(f"the file is larger than the limit of {limit // limits.MB:,} MB")
        try:
            with self._open(name) as file:
                return file.read()
        except READ_ERRORS as error:
            raise unreadable(f"the file cannot be read ({getattr(error, 'strerror', None) or error})") from None

    def whole_set_text(self, name: str, findings: Findings, limit: int = limits.MAX_TABLE_BYTES) -> str:
        """The text of a file that the whole data set depends on."""
        if self.sizes[name] > limit:
            cause = f"the file is larger than the limit of {limit // limits.MB:,} MB"
            raise bad_input(self.where(name), cause, "Divide it into several files.")
        try:
            with self._open(name) as file:
                return decode_noting(name, file.read(), findings)
        except READ_ERRORS as error:
            raise bad_input(self.where(name), f"the file cannot be read ({error})", "Restore it.") from None


def decode_noting(name: str, content: bytes, findings: Findings, declared: str = "") -> str:
    decoded = text.decode(content, declared)
    if decoded.guessed:
        findings.repaired(
            "encoding", name, f"not UTF-8; read as {decoded.guessed}. If labels look wrong, save it as UTF-8"
        )
    return decoded.text


def _within(name: str, scope: str) -> bool:
    return not scope or name == scope or name.startswith(scope + "/")


def _data_names(names: Collection[str]) -> list[str]:
    """Without hidden files, desktop litter and Shardline's own roots."""
    roots = tuple(name.removesuffix(ROOT_MARKER) for name in names if name.endswith("/" + ROOT_MARKER))
    return [
        name
        for name in names
        if not name.startswith(roots)
        and not any(part.startswith((".", "~$")) or part in _LITTER for part in name.lower().split("/"))
    ]


def _member_name(member: zipfile.ZipInfo) -> str:
    """Many packers write UTF-8 names without the flag that says so, and some write backslashes."""
    name = member.filename
    if not member.flag_bits & 0x800:
        try:
            name = name.encode("cp437").decode("utf-8")
        except UnicodeError:
            name = member.filename
    return name.replace("\\", "/")

"""Bring a data set into a bucket."""

import os
import re
from typing import IO

from rich.console import Console

from shardline.core import storage
from shardline.core.console import Shown
from shardline.core.errors import bad_input
from shardline.core.parallel.overlap import in_parallel
from shardline.core.progress import Progress
from shardline.core.storage.backends import bucket_backend_for
from shardline.core.storage.file_info import FileInfo, crc32c_of, md5_of
from shardline.core.text.display import counted, printable
from shardline.store.root import MARKER

# Line breaks, and the surrogates that stand for bytes which are not UTF-8.
FORBIDDEN_IN_NAMES = re.compile(r"[\r\n\ud800-\udfff]")


class UploadResult(Shown):
    """How many files were `copied` and `unchanged`, and which are `only_in_bucket`."""

    copied: int
    unchanged: int
    bytes: int  # of the copied files
    only_in_bucket: list[str]

    def show(self, out: Console) -> None:
        out.print(f"Copied {self.copied} files ({self.bytes / 1e6:.1f} MB); {self.unchanged} were there already")
        if extra := self.only_in_bucket:
            more = f"{len(extra)} more are only in the bucket and stay part of the data, such as {extra[0]}"
            out.print(printable(more))


def upload_folder(folder: str, target: str, progress: Progress, replace: bool = False) -> UploadResult:
    """Copy the files of a local folder that the bucket lacks, or holds with other content."""
    source = storage.absolute(folder)
    destination = storage.absolute(target)
    if not storage.is_remote(destination):
        raise bad_input(target, "this is not in a bucket", "Give gs://BUCKET/FOLDER or s3://BUCKET/FOLDER.")
    if storage.is_remote(source) or not storage.is_folder(source):
        raise bad_input(folder, "there is no such folder on this machine", "Give the folder of labelled images.")
    files = _data_files(source)
    if not files:
        raise bad_input(folder, "it holds no files", "Give the folder of labelled images.")
    for info in files:
        if FORBIDDEN_IN_NAMES.search(info.name):
            cause = "a bucket takes only names in UTF-8, without line breaks"
            raise bad_input(printable(storage.join(folder, info.name)), cause, "Rename the file.")
    return _upload_changed(source, files, destination, progress, replace)


def _upload_changed(source: str, files: list[FileInfo], target: str, progress: Progress, replace: bool) -> UploadResult:
    """Upload those of the local folder's `files` that the bucket lacks or holds with other content.

    Without `replace`, nothing is uploaded if that would replace what another program wrote.
    """
    backend = bucket_backend_for(target)
    in_bucket = {info.name: info for info in backend.list_files(target)}
    changed: list[FileInfo] = []
    foreign: list[str] = []

    def is_unchanged(info: FileInfo, file: IO[bytes]) -> bool:
        remote = in_bucket.get(info.name)
        if remote is None or remote.size != info.size:
            return False
        if remote.md5 and not remote.crc32c and remote.md5 == md5_of(file):
            return True
        return crc32c_of(file) == backend.stored_crc32c(target, remote)

    def compare(info: FileInfo) -> None:
        with open(os.path.join(source, info.name), "rb") as file:
            if is_unchanged(info, file):
                progress.advance()
                return
        changed.append(info)
        if info.name in in_bucket and not replace and not backend.head(f"{target}/{info.name}").is_own:
            foreign.append(f"{target}/{info.name}")

    def upload(info: FileInfo) -> None:
        with open(os.path.join(source, info.name), "rb") as file:
            backend.upload(file, f"{target}/{info.name}")
        progress.advance()

    progress.start("uploading", len(files), "files")
    in_parallel(compare, files)
    if foreign:
        cause = f"it differs from the folder's, and Shardline did not upload it ({counted(len(foreign), 'such file')})"
        fix = "Nothing was copied. Download the bucket's version to keep it, or pass --replace."
        raise bad_input(printable(min(foreign)), cause, fix)
    in_parallel(upload, changed)
    return UploadResult(
        copied=len(changed),
        unchanged=len(files) - len(changed),
        bytes=sum(info.size for info in changed),
        only_in_bucket=sorted(in_bucket.keys() - {info.name for info in files}),
    )


def _data_files(folder: str) -> list[FileInfo]:
    """All but hidden files and Shardline's roots: no reader looks at those, and they may hold secrets."""
    files = storage.list_files(folder)
    roots = tuple(info.name.removesuffix(MARKER) for info in files if info.name.endswith(f"/{MARKER}"))
    return [info for info in files if not _is_hidden(info.name) and not info.name.startswith(roots)]


def _is_hidden(name: str) -> bool:
    return any(part.startswith(".") for part in name.split("/"))

"""Bring a data set into a bucket."""

import re

from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.core.progress import Progress
from shardline.core.storage.cloud.mirror import Uploaded, upload_changed
from shardline.core.storage.file_info import FileInfo
from shardline.core.text.display import printable
from shardline.store.root import MARKER

# Line breaks, and the surrogates that stand for bytes which are not UTF-8.
FORBIDDEN_IN_NAMES = re.compile(r"[\r\n\ud800-\udfff]")


def upload_folder(folder: str, target: str, progress: Progress, replace: bool = False) -> Uploaded:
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
    return upload_changed(source, files, destination, progress, replace)


def _data_files(folder: str) -> list[FileInfo]:
    """All but hidden files and Shardline's roots: no reader looks at those, and they may hold secrets."""
    files = storage.list_files(folder)
    roots = tuple(info.name.removesuffix(MARKER) for info in files if info.name.endswith(f"/{MARKER}"))
    return [info for info in files if not _is_hidden(info.name) and not info.name.startswith(roots)]


def _is_hidden(name: str) -> bool:
    return any(part.startswith(".") for part in name.split("/"))

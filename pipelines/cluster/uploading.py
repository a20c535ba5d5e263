"""Bring a data set into a bucket."""

from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.core.progress import Progress
from shardline.core.storage.cloud.mirror import Uploaded, upload_changed
from shardline.core.text.strings import printable
from shardline.store.root import MARKER


def upload_folder(folder: str, target: str, progress: Progress) -> Uploaded:
    """Hidden files and Shardline's roots stay behind: no reader looks at them, and they may hold secrets."""
    source, destination = storage.absolute(folder), storage.absolute(target)
    if not storage.is_remote(destination):
        raise bad_input(target, "this is not in a bucket", "Give a location such as gs://BUCKET/FOLDER.")
    if storage.is_remote(source) or not storage.is_folder(source):
        raise bad_input(folder, "there is no such folder on this machine", "Give the folder of labelled images.")
    files = storage.list_files(source)
    roots = tuple(info.name.removesuffix(MARKER) for info in files if info.name.endswith(f"/{MARKER}"))
    files = [info for info in files if "/." not in f"/{info.name}" and not info.name.startswith(roots)]
    if not files:
        raise bad_input(folder, "it holds no files", "Give the folder of labelled images.")
    for info in files:
        if any(letter in "\r\n" or "\ud800" <= letter <= "\udfff" for letter in info.name):
            cause = "Cloud Storage takes only names in UTF-8, without line breaks"
            raise bad_input(printable(storage.join(folder, info.name)), cause, "Rename the file.")
    return upload_changed(source, files, destination, progress)

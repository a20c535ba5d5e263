"""Weights from the Hugging Face Hub or any web address, kept in the user's cache."""

import contextlib
import hashlib
import http.client
import logging
import shutil
import tarfile
import tempfile
import urllib.request
import zipfile
from pathlib import Path

from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.core.progress import Progress
from shardline.core.storage.disk import user_cache

HUB_FILE = "model.safetensors"
CHUNK = 1_000_000


def _cache_folder(address: str) -> Path:
    return Path(user_cache("weights", hashlib.sha256(address.encode()).hexdigest()[:16]))


def _offline_fix(address: str) -> str:
    return (
        f"Check the network, or download {address} elsewhere and pass --set model.weights=PATH. "
        "To train without pretrained weights, which needs far more data, pass --set model.weights=none."
    )


def from_hub(repository: str, revision: str | None, progress: Progress) -> str:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.utils import disable_progress_bars

    cached = try_to_load_from_cache(repository, HUB_FILE, revision=revision)
    if isinstance(cached, str):
        return cached
    progress.note(f"downloading {repository} from the Hugging Face Hub")
    disable_progress_bars()
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        return str(hf_hub_download(repository, HUB_FILE, revision=revision))
    except Exception as error:  # the client lets its HTTP library's errors through
        fix = _offline_fix(f"https://huggingface.co/{repository}/resolve/{revision or 'main'}/{HUB_FILE}")
        raise bad_input(repository, "the weights are not cached and could not be downloaded", fix) from error


def from_web(address: str, progress: Progress) -> str:
    """The downloaded file."""
    path = address.partition("?")[0]
    target = _cache_folder(address) / path.rstrip("/").rpartition("/")[2]
    if target.is_file():
        return str(target)
    try:
        with urllib.request.urlopen(address, timeout=60) as response, storage.open_write(str(target)) as file:
            size = int(response.headers.get("Content-Length") or 0)
            progress.start("downloading weights", size // CHUNK + 1, "MB")
            while chunk := response.read(CHUNK):
                file.write(chunk)
                progress.advance()
            if file.tell() < size:
                raise OSError("the connection was dropped")
    except (OSError, http.client.HTTPException) as error:
        raise bad_input(address, f"the weights could not be downloaded ({error})", _offline_fix("it")) from error
    return str(target)


def side_by_side(files: dict[str, str], origin: str) -> str:
    """A folder with links to `files` under the given names."""
    folder = _cache_folder(repr([origin, files]))
    folder.mkdir(parents=True, exist_ok=True)
    for name, file in files.items():
        with contextlib.suppress(FileExistsError):
            (folder / name).symlink_to(file)
    return str(folder)


def unpacked(archive: str) -> str:
    """A folder with the archive's files."""
    with open(archive, "rb") as file:
        target = _cache_folder(hashlib.file_digest(file, "sha256").hexdigest())
    if not target.is_dir():
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            staging = Path(scratch) / "files"
            try:
                if zipfile.is_zipfile(archive):
                    shutil.unpack_archive(archive, staging, "zip")
                else:
                    with tarfile.open(archive) as tar:
                        tar.extractall(staging, filter="data")
            except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
                cause = f"the archive cannot be unpacked ({error})"
                raise bad_input(archive, cause, "Delete it and fetch it again.") from error
            staging.rename(target)
    return str(target)

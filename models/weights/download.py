"""Weights from the Hugging Face Hub or any web address, kept in the user's cache."""

import contextlib
import errno
import hashlib
import http.client
import logging
import shutil
import tarfile
import tempfile
import urllib.request
import zipfile
from pathlib import Path
from typing import IO

from shardline.core import storage
from shardline.core.errors import ShardlineError, bad_input
from shardline.core.progress import Progress
from shardline.core.storage.disk import user_cache
from shardline.core.storage.retries import causes, is_passing_status, is_tls_misconfigured, retried

HUB_FILE = "model.safetensors"
MB = 1_000_000
RETRY_SECONDS = 120
FIRST_CONTACT_SECONDS = 10  # until then, the machine is more likely offline than the server busy


def _cache_folder(address: str) -> Path:
    return Path(user_cache("weights", hashlib.sha256(address.encode()).hexdigest()[:16]))


def _is_passing(error: Exception) -> bool:
    """Whether the download may work later. Each library has its own errors, so only those known to last are named."""
    from huggingface_hub.errors import OfflineModeIsEnabled

    for cause in causes(error):
        if status := getattr(cause, "code", None) or getattr(getattr(cause, "response", None), "status_code", None):
            return is_passing_status(status)
        if isinstance(cause, OfflineModeIsEnabled | http.client.InvalidURL):
            return False
    return not is_tls_misconfigured(error)


def _failure(where: str, address: str, error: Exception) -> ShardlineError:
    # The Hub's client says "check your connection" around what really happened.
    reason = " ".join(str(error.__cause__ or error).split())[:300]
    cause = f"the weights are not cached and could not be downloaded ({reason})"
    fix = (
        f"download {address} elsewhere and pass --set model.weights=PATH. "
        "To train without pretrained weights, which needs far more data, pass --set model.weights=none."
    )
    if _is_passing(error):
        return ShardlineError(f"{where}: {cause}. Check the network and run again, or {fix}")
    return bad_input(where, cause, f"Correct that, or {fix}")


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
        address = f"https://huggingface.co/{repository}/resolve/{revision or 'main'}/{HUB_FILE}"
        raise _failure(repository, address, error) from error


def from_web(address: str, progress: Progress) -> str:
    """The downloaded file."""
    path = address.partition("?")[0]  # the rest may be a signature, which stays out of messages
    target = _cache_folder(address) / path.rstrip("/").rpartition("/")[2]
    if target.is_file():
        return str(target)
    try:
        with storage.open_write(str(target)) as file:
            _download(address, file, progress)
    except (OSError, http.client.HTTPException) as error:
        raise _failure(path, "it", error) from error
    return str(target)


def _download(address: str, file: IO[bytes], progress: Progress) -> None:
    version = ""
    size = 0

    def get_the_rest() -> None:
        nonlocal version, size
        # With If-Range, a server sends the whole file if it has changed. So does one that knows no ranges.
        headers = {"Range": f"bytes={file.tell()}-", "If-Range": version} if version else {}
        with urllib.request.urlopen(urllib.request.Request(address, headers=headers), timeout=60) as response:
            if response.status != http.HTTPStatus.PARTIAL_CONTENT:
                file.seek(0)
                file.truncate()
                version = response.headers.get("ETag") or response.headers.get("Last-Modified", "")
                size = int(response.headers.get("Content-Length") or 0)
                progress.start("downloading weights", size // MB + 1, "MB")
            while chunk := response.read(MB):
                file.write(chunk)
                progress.advance()
        if file.tell() < size:
            raise ConnectionError("the connection was dropped")

    def patience(error: Exception) -> float:
        if not _is_passing(error) or getattr(error, "errno", None) == errno.ENOSPC:
            return 0
        return RETRY_SECONDS if file.tell() else FIRST_CONTACT_SECONDS

    retried(get_the_rest, patience, file.tell)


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

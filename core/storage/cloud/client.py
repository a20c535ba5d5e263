"""The connection to Cloud Storage, its retries, and its failures in Shardline's words."""

import errno
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import google.auth
import requests
from google.api_core import exceptions as api
from google.auth import exceptions as auth
from google.auth.credentials import AnonymousCredentials
from google.auth.transport.requests import AuthorizedSession
from google.cloud.storage import Blob, Client
from google.cloud.storage.exceptions import DataCorruption
from google.cloud.storage.retry import DEFAULT_RETRY

from shardline.core.errors import ShardlineError, bad_input

TRANSFERS = 16
PATIENCE = 120  # seconds of retrying
_SCOPE = "https://www.googleapis.com/auth/devstorage.read_write"  # cannot change who may read an object
_SIGN_IN = "Run `gcloud auth application-default login`; in a cluster, set up Workload Identity."

Item = TypeVar("Item")
Result = TypeVar("Result")

_connecting = threading.Lock()


@cache
def _client(process: int, emulator: str | None) -> Client:
    credentials = AnonymousCredentials() if emulator else google.auth.default(scopes=[_SCOPE])[0]
    session = AuthorizedSession(credentials)
    for scheme in ("http://", "https://"):
        session.mount(scheme, requests.adapters.HTTPAdapter(pool_maxsize=4 * TRANSFERS))
    return Client(project=None, credentials=credentials, _http=session)


def split(location: str) -> tuple[str, str]:
    bucket, _, name = location.removeprefix("gs://").partition("/")
    return bucket, name.rstrip("/")


def bucket_of(location: str) -> Any:
    with _connecting:
        return _client(os.getpid(), os.environ.get("STORAGE_EMULATOR_HOST")).bucket(split(location)[0])


def blob_at(location: str) -> Blob:
    return bucket_of(location).blob(split(location)[1])


def retry(size: int = 0) -> Any:
    """The library counts its deadline from the first byte, so a long transfer gets a second more for each MB."""
    return DEFAULT_RETRY.with_delay(initial=0.2, maximum=20).with_timeout(PATIENCE + size / 1e6)


def until_intact(transfer: Callable[[], Result]) -> Result:
    """The library notices a wrong checksum, but does not try again."""
    for _ in range(2):
        try:
            return transfer()
        except DataCorruption:
            continue
        except api.BadRequest as error:  # how the server refuses an upload that arrived changed
            if "crc32c" not in str(error).lower():
                raise
    return transfer()


def in_parallel(work: Callable[[Item], object], items: Iterable[Item]) -> None:
    pool = ThreadPoolExecutor(TRANSFERS)
    try:
        for _ in pool.map(work, items):
            pass
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def explained(location: str, action: str) -> Iterator[None]:
    """Only a missing object is an OSError: readers skip a file that raises one, and an outage must skip nothing."""
    bucket = f"gs://{split(location)[0]}"
    try:
        yield
    except auth.DefaultCredentialsError as error:
        raise bad_input(location, "no Google Cloud credentials were found", _SIGN_IN) from error
    except (auth.RefreshError, api.Unauthorized) as error:
        raise bad_input(location, "the Google Cloud credentials were refused or have expired", _SIGN_IN) from error
    except api.Forbidden as error:
        role = "objectViewer" if action in ("read", "list") else "objectUser"
        fix = f"Grant this account roles/storage.{role} on {bucket}."
        raise bad_input(location, f"permission to {action} was denied ({_reason(error)})", fix) from error
    except api.NotFound as error:
        if action in ("list", "write") or "bucket does not exist" in str(error):
            fix = f"Check its name, or run `gcloud storage buckets create {bucket} --public-access-prevention`."
            raise bad_input(location, f"the bucket {bucket} does not exist", fix) from error
        raise FileNotFoundError(errno.ENOENT, "No such object", location) from error
    except (api.GoogleAPIError, auth.TransportError, requests.RequestException, DataCorruption) as error:
        cause = f"could not {action} it in Cloud Storage ({_reason(error)})"
        raise ShardlineError(f"{location}: {cause}. Check the connection and run again.") from error


def _reason(error: Exception) -> str:
    """The server's own words, without the address that the library puts before them."""
    try:
        return str(error.response.json()["error"]["message"])  # type: ignore[attr-defined]
    except (AttributeError, ValueError, KeyError, TypeError):
        return " ".join(str(getattr(error, "cause", None) or error).split())[-200:]

"""The connection to Cloud Storage, its retries, and messages that explain its failures."""

import errno
import http.client
import io
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, TypeVar

import google.auth
import requests
import urllib3
from google.api_core import exceptions as api
from google.api_core.retry import Retry
from google.auth import exceptions as auth
from google.auth.credentials import AnonymousCredentials, Credentials
from google.auth.transport.requests import AuthorizedSession
from google.cloud.storage import Blob, Bucket, Client
from google.cloud.storage.exceptions import DataCorruption, InvalidResponse

from shardline.core.errors import ShardlineError, bad_input
from shardline.core.parallel.overlap import REQUESTS_AT_ONCE
from shardline.core.storage.cloud.bucket import Action, PreconditionFailed, bucket_and_name
from shardline.core.storage.retries import is_passing_status, is_tls_misconfigured, retried

RETRY_SECONDS = 120
ATTEMPTS_IF_CORRUPTED = 3
_SCOPE = "https://www.googleapis.com/auth/devstorage.read_write"  # cannot change who may read an object
_SIGN_IN = "Run `gcloud auth application-default login`; in a cluster, set up Workload Identity."
_BROKEN_CONNECTION = (
    ConnectionError,
    http.client.HTTPException,
    urllib3.exceptions.HTTPError,
    requests.ConnectionError,
    requests.Timeout,
    requests.exceptions.ChunkedEncodingError,
)

Result = TypeVar("Result")

_connecting = threading.Lock()


class Restart(Exception):
    """A transfer cannot go on from where it stopped."""


class _StreamingAdapter(requests.adapters.HTTPAdapter):
    """Sends a body block by block. The timeout then limits a silence, where it would limit the whole body."""

    def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> requests.Response:
        streamed: Any = request.copy()
        if isinstance(request.body, bytes):
            streamed.body = io.BytesIO(request.body)
        return super().send(streamed, *args, **options)


@cache
def _client(process_id: int, emulator: str | None) -> Client:
    """One for each process, because a forked process must not share its parent's connections."""
    credentials: Credentials
    if emulator:
        credentials = AnonymousCredentials()
    else:
        credentials, _ = google.auth.default(scopes=[_SCOPE])
    session = AuthorizedSession(credentials)
    for scheme in ("http://", "https://"):
        session.mount(scheme, _StreamingAdapter(pool_maxsize=4 * REQUESTS_AT_ONCE))
    return Client(project=None, credentials=credentials, _http=session)


def bucket_of(location: str) -> Bucket:
    bucket, _ = bucket_and_name(location)
    with _connecting:
        return _client(os.getpid(), os.environ.get("STORAGE_EMULATOR_HOST")).bucket(bucket)


def blob_at(location: str, generation: int | None = None) -> Blob:
    _, name = bucket_and_name(location)
    return bucket_of(location).blob(name, generation=generation)


class RetryPolicy(Retry):
    """`retried`, in the form that the library takes. Its own deadline would also end a transfer that makes progress."""

    def __init__(self, bytes_done: Callable[[], int] = lambda: 0) -> None:
        super().__init__()
        self._bytes_done = bytes_done
        self.has_failed = False

    def __call__(self, func: Callable[..., Result], on_error: Any = None) -> Callable[..., Result]:
        return lambda *args, **options: retried(partial(func, *args, **options), self._patience, self._bytes_done)

    def _patience(self, error: Exception) -> float:
        self.has_failed = True
        return RETRY_SECONDS if is_passing(error) else 0


def is_passing(error: BaseException) -> bool:
    """Whether one of Google's services, such as the one that issues tokens, is failing only for now."""
    if is_tls_misconfigured(error):
        return False
    if isinstance(error, api.GoogleAPICallError):
        return is_passing_status(error.code or 0)
    if isinstance(error, InvalidResponse):
        return is_passing_status(error.response.status_code)
    if isinstance(error, auth.TransportError):  # its last argument is the metadata server's answer, if there was one
        return is_passing_status(getattr(error.args[-1], "status", 503))
    if isinstance(error, auth.RefreshError):
        return error.retryable or (error.__cause__ is not None and is_passing(error.__cause__))
    return isinstance(error, _BROKEN_CONNECTION)


def retry_if_corrupted(transfer: Callable[[], Result]) -> Result:
    """The library notices a wrong checksum, but does not try again."""
    for _ in range(ATTEMPTS_IF_CORRUPTED - 1):
        try:
            return transfer()
        except (DataCorruption, Restart):
            continue
        except api.BadRequest as error:  # how the server refuses an upload that arrived changed
            if "crc32c" not in str(error).lower():
                raise
    return transfer()


@contextmanager
def explained(location: str, action: Action) -> Iterator[None]:
    """Turn the library's errors into those that `Bucket` promises, each with its cause and fix."""
    bucket_name, _ = bucket_and_name(location)
    bucket = f"gs://{bucket_name}"
    try:
        yield
    except api.PreconditionFailed as error:
        raise PreconditionFailed from error
    except auth.DefaultCredentialsError as error:
        raise bad_input(location, "no Google Cloud credentials were found", _SIGN_IN) from error
    except api.Forbidden as error:
        role = "objectViewer" if action in ("read", "list") else "objectUser"
        fix = f"Grant this account roles/storage.{role} on {bucket}."
        raise bad_input(location, f"permission to {action} was denied ({_reason(error)})", fix) from error
    except api.NotFound as error:
        if action in ("list", "write") or "bucket does not exist" in str(error):
            fix = f"Check its name, or run `gcloud storage buckets create {bucket} --public-access-prevention`."
            raise bad_input(location, f"the bucket {bucket} does not exist", fix) from error
        raise FileNotFoundError(errno.ENOENT, "No such object", location) from error
    except (
        api.GoogleAPIError,
        auth.GoogleAuthError,
        requests.RequestException,
        DataCorruption,
        Restart,
        *_BROKEN_CONNECTION,
    ) as error:
        if is_tls_misconfigured(error):
            fix = "Behind a proxy with a certificate of its own, set REQUESTS_CA_BUNDLE."
            raise bad_input(location, f"there is no secure connection ({_reason(error)})", fix) from error
        if isinstance(error, auth.RefreshError | api.Unauthorized) and not is_passing(error):
            raise bad_input(location, "the Google Cloud credentials were refused or have expired", _SIGN_IN) from error
        cause = f"could not {action} it in Cloud Storage ({_reason(error)})"
        raise ShardlineError(f"{location}: {cause}. Check the connection and run again.") from error


def _reason(error: Exception) -> str:
    """The server's own words, without the address that the library puts before them."""
    try:
        return str(error.response.json()["error"]["message"])  # type: ignore[attr-defined]
    except (AttributeError, ValueError, KeyError, TypeError):
        one_line = " ".join(str(error).split())
        return one_line[-200:]

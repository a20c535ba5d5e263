"""The connection to S3, its retries, and messages that explain its failures.

The endpoint, region and credentials come from AWS's usual variables and files.
"""

import errno
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import boto3
import urllib3
from botocore import exceptions as boto
from botocore.config import Config

from shardline.core.errors import ShardlineError, bad_input
from shardline.core.parallel.overlap import REQUESTS_AT_ONCE
from shardline.core.storage.cloud.bucket import Action, PreconditionFailed, bucket_and_name
from shardline.core.storage.retries import is_passing_status, is_tls_misconfigured, retried

RETRY_SECONDS = 120
FIRST_CONTACT_SECONDS = 10  # a server that has never answered is more likely mistyped than down
SILENCE_SECONDS = 60

_CHANGED_ON_THE_WAY = ("BadDigest", "XAmzContentChecksumMismatch", "XAmzContentSHA256Mismatch")
_PASSING_CODES = ("RequestTimeout", "ConditionalRequestConflict", *_CHANGED_ON_THE_WAY)
_REFUSED_CREDENTIALS = ("InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken")
_PERMISSIONS = {"read": "GetObject", "list": "ListBucket", "write": "PutObject", "delete": "DeleteObject"}
_SIGN_IN = "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE; on Kubeflow, set cluster.secret."

Result = TypeVar("Result")

_connecting = threading.Lock()


class NotSupported(ShardlineError):
    """The server does not implement something that the request asks for."""


class Corrupted(Exception):
    def __str__(self) -> str:
        return "what arrived does not have the object's CRC-32C"


@dataclass
class _Connection:
    client: Any
    has_answered: bool = False


@cache
def _connect(process_id: int, variables: frozenset[tuple[str, str]]) -> _Connection:
    """One for each process, because a forked process must not share its parent's connections."""
    config = Config(
        max_pool_connections=4 * REQUESTS_AT_ONCE,
        connect_timeout=SILENCE_SECONDS,  # it also limits the sending of each block of a body
        read_timeout=SILENCE_SECONDS,
        retries={"total_max_attempts": 1},  # `send` retries, and also when a download breaks off
        # The library would add checksums of its own, of other kinds than the CRC-32C that manifests hold.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    try:
        return _Connection(boto3.Session().client("s3", config=config))
    except (ValueError, boto.BotoCoreError) as error:
        fix = "Correct the AWS_* variables or ~/.aws/config. An endpoint starts with https:// or http://."
        raise bad_input("S3", f"the connection's settings are faulty ({error})", fix) from error


def _connection() -> _Connection:
    variables = frozenset((name, os.environ[name]) for name in os.environ if name.startswith("AWS_"))
    with _connecting:
        return _connect(os.getpid(), variables)


def address(location: str) -> dict[str, str]:
    """The arguments with which a request names this object."""
    bucket, key = bucket_and_name(location)
    return {"Bucket": bucket, "Key": key}


def send(
    location: str, action: Action, request: Callable[[Any], Result], bytes_done: Callable[[], int] = lambda: 0
) -> Result:
    """Call `request` with the client until it succeeds, for as long as `bytes_done` grows.

    Raises PreconditionFailed, or one of the errors that `Bucket` promises.
    """
    connection = _connection()

    def patience(error: Exception) -> float:
        connection.has_answered |= isinstance(error, boto.ClientError | Corrupted) or bytes_done() > 0
        if not is_passing(error):
            return 0
        return RETRY_SECONDS if connection.has_answered else FIRST_CONTACT_SECONDS

    try:
        result = retried(lambda: request(connection.client), patience, bytes_done)
    except (boto.ClientError, boto.BotoCoreError, urllib3.exceptions.HTTPError, Corrupted) as error:
        raise _explained(error, location, action, connection.client.meta.endpoint_url) from error
    connection.has_answered = True
    return result


def _status_and_code(error: Exception) -> tuple[int, str]:
    """The answer to a HEAD request has no body, so its code is only its status again."""
    if not isinstance(error, boto.ClientError):
        return 0, ""
    return error.response["ResponseMetadata"]["HTTPStatusCode"], error.response["Error"].get("Code", "")


def is_passing(error: Exception) -> bool:
    if isinstance(error, boto.SSLError):
        return not _is_tls_misconfigured(error)
    if isinstance(error, boto.ConnectionError | boto.HTTPClientError | boto.IncompleteReadError | Corrupted):
        return True
    if isinstance(error, urllib3.exceptions.HTTPError):  # the library lets some through while it streams a body
        return True
    status, code = _status_and_code(error)
    return is_passing_status(status) or code in _PASSING_CODES


def _is_tls_misconfigured(error: Exception) -> bool:
    """The library reports an unreadable AWS_CA_BUNDLE as a TLS error too."""
    if not isinstance(error, boto.SSLError):
        return False
    cause = error.kwargs["error"].args[0]
    is_bundle_unreadable = isinstance(cause, FileNotFoundError) or getattr(cause, "library", "") == "X509"
    return is_bundle_unreadable or is_tls_misconfigured(error)


def _explained(error: Exception, location: str, action: Action, endpoint: str) -> Exception:
    bucket, _ = bucket_and_name(location)
    status, code = _status_and_code(error)
    if status in (412, 416):  # a range can only be past the end of another generation
        return PreconditionFailed()
    if code == "NoSuchBucket":
        fix = "Check its name and AWS_ENDPOINT_URL, or create it."
        return bad_input(location, f"the bucket s3://{bucket} does not exist at {endpoint}", fix)
    if code == "NoSuchKey" or (status == 404 and action == "read"):
        return FileNotFoundError(errno.ENOENT, "No such object", location)
    if isinstance(error, boto.NoCredentialsError):
        return bad_input(location, "no S3 credentials were found", _SIGN_IN)
    if status == 401 or code in _REFUSED_CREDENTIALS:
        return bad_input(location, f"{endpoint} refused the credentials ({code})", _SIGN_IN)
    if status == 403:
        fix = f"Check the credentials, and that they have s3:{_PERMISSIONS[action]} on the bucket {bucket}."
        return bad_input(location, f"{endpoint} denied permission to {action}", fix)
    if status == 501:
        return NotSupported(f"{location}: {endpoint} cannot {action} it as S3 does ({_reason(error)}). Upgrade it.")
    if _is_tls_misconfigured(error):
        fix = "Check AWS_ENDPOINT_URL. For a certificate of your own, set AWS_CA_BUNDLE."
        return bad_input(location, f"there is no secure connection to {endpoint} ({_reason(error)})", fix)
    cause = f"could not {action} it at {endpoint} ({_reason(error)})"
    return ShardlineError(f"{location}: {cause}. Check the connection and AWS_ENDPOINT_URL, and run again.")


def _reason(error: Exception) -> str:
    if isinstance(error, boto.EndpointConnectionError):  # its message would only repeat the address
        return "no connection"
    if isinstance(error, boto.ClientError):
        status, code = _status_and_code(error)
        return f"{code or status}: {error.response['Error'].get('Message', '')[:200]}"
    one_line = " ".join(str(error).split())
    return one_line[-200:]

"""A real MinIO on loopback, behind a proxy that records requests and adds faults. `make install-s3` installs it."""

import http.client
import os
import tempfile
import threading
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest
from loopback import free_port, serving
from processes import started, wait_until
from strict_bucket import Call, RecordedBucket, flipped, is_cut_off

# Found on import, because buckets move the user's cache.
MINIO = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "shardline-tests/s3/bin/minio")
ACCESS_KEY = "shardline-test"
SECRET_KEY = "not-a-secret"
KINDS = {"GET": "download", "HEAD": "describe", "PUT": "upload", "DELETE": "delete"}


def _parse_call(method, address):
    parts = urlsplit(address)
    query = dict(parse_qsl(parts.query))
    name = unquote(parts.path[1:].partition("/")[2])
    if "list-type" in query:
        return Call("list", query.get("prefix", ""), query)
    return Call(KINDS.get(method, "other") if name else "other", name, query)


class S3Bucket(RecordedBucket):
    endpoint_variable = "AWS_ENDPOINT_URL"

    def __init__(self, minio_port):
        self._port = minio_port
        self._lock = threading.Lock()
        self.forget_calls()

    def reset(self):
        """Start again with a new, empty bucket. `client` is another program's way to it."""
        import boto3

        self.forget_calls()
        self.refuses_if_match = lambda value: None  # may return a status, as servers do that want another spelling
        self.name = f"test-{uuid.uuid4().hex[:8]}"
        self.location = f"s3://{self.name}"
        self.client = boto3.client("s3", endpoint_url=f"http://127.0.0.1:{self._port}")
        self.client.create_bucket(Bucket=self.name)

    def answer(self, handler, body):
        if is_cut_off(handler, body):
            return
        call = _parse_call(handler.command, handler.path)
        with self._lock:  # not around the request itself: MinIO has to settle races on its own
            fault = self.record(call)
        if "If-Match" in handler.headers:
            fault = fault or self.refuses_if_match(handler.headers["If-Match"])
        if isinstance(fault, int):
            handler.reply(fault)
            return
        if fault == "corrupt" and body:
            body = flipped(body)
        connection = http.client.HTTPConnection("127.0.0.1", self._port)
        headers = {name: value for name, value in handler.headers.items() if name != "Expect"}
        connection.request(handler.command, handler.path, body, headers)
        response = connection.getresponse()
        content = response.read()
        if fault == "corrupt" and not body:
            content = flipped(content)
        if fault == "drop" and not content:
            handler.close_connection = True
            return
        handler.reply(response.status, content, dict(response.getheaders()), cut_off=fault == "drop")


def use_only(patch, endpoint):
    """Make S3 clients ask this endpoint with the test's keys, and neither AWS nor a metadata server."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        patch.delenv(name)
    patch.setenv("AWS_ENDPOINT_URL", endpoint)
    patch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
    patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
    patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    patch.setenv("AWS_CONFIG_FILE", os.devnull)
    patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)


def _is_ready(port):
    with suppress(OSError):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("GET", "/minio/health/cluster")
        return connection.getresponse().status == 200
    return False


@contextmanager
def _minio():
    port = free_port()
    variables = [f"MINIO_ROOT_USER={ACCESS_KEY}", f"MINIO_ROOT_PASSWORD={SECRET_KEY}"]
    variables += ["MINIO_UPDATE=off", "MINIO_CALLHOME_ENABLE=off", "MINIO_BROWSER=off"]
    with tempfile.TemporaryDirectory() as folder:
        options = ["--quiet", f"--address=127.0.0.1:{port}", f"--certs-dir={folder}/certs"]
        with started("env", *variables, MINIO, "server", *options, f"{folder}/data") as process:
            wait_until(lambda: _is_ready(port), process)
            yield port


@contextmanager
def s3_bucket(cache):
    """A new, empty bucket that this process and its children reach at s3://."""
    assert MINIO.exists(), "run `make install-s3`"
    with _minio() as port:
        bucket = S3Bucket(port)
        with serving(bucket) as address, pytest.MonkeyPatch.context() as patch:
            use_only(patch, address)
            patch.setenv("XDG_CACHE_HOME", str(cache))
            bucket.reset()
            yield bucket

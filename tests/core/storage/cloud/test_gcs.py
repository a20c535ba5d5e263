"""What is particular to Cloud Storage. ../test_backends.py and test_transfers.py have what back ends share."""

import hashlib
import io
import itertools

import pytest
from google.auth.transport.requests import Request
from google.oauth2.credentials import Credentials
from loopback import serving

from shardline.core import storage
from shardline.core.errors import InputError, ShardlineError
from shardline.core.storage.cloud.gcs import client


@pytest.fixture
def bucket(empty_bucket):
    return empty_bucket("gs")


def test_folder_markers_and_dotted_names_are_not_files(bucket):
    for name in ("top/", "top/cats/", "top/cats", "top/dogs_$folder$", "top/empty.txt"):
        client.bucket_of(bucket.location).blob(name).upload_from_file(io.BytesIO(), size=0)
    storage.write_bytes(f"{bucket.location}/top/cats/1.jpg", b"cat")
    bucket.only_listed = ["top/../outside", "top/cats//2.jpg"]
    listed = storage.list_files(f"{bucket.location}/top")
    assert [info.name for info in listed] == ["cats/1.jpg", "empty.txt"]
    assert listed[0].md5 == hashlib.md5(b"cat").hexdigest()
    assert not storage.is_file(f"{bucket.location}/top/cats")
    assert storage.is_file(f"{bucket.location}/top/empty.txt")


def test_a_missing_bucket_is_named(bucket):
    message = "the bucket gs://absent does not exist"
    with pytest.raises(InputError, match=message):
        storage.is_folder("gs://absent/data")
    with pytest.raises(InputError, match=message):
        storage.require_writable("gs://absent/data", "")


@pytest.mark.parametrize(("status", "words"), [(403, "roles/storage.objectUser"), (401, "no Google Cloud credentials")])
def test_a_refusal_is_explained(bucket, status, words):
    bucket.fault = lambda call: status
    with pytest.raises(InputError, match=words):
        storage.write_bytes(f"{bucket.location}/file", b"")


def test_missing_credentials_are_explained(monkeypatch, tmp_path):
    monkeypatch.delenv("STORAGE_EMULATOR_HOST", raising=False)
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "absent.json"))
    with pytest.raises(InputError, match="no Google Cloud credentials"), client.explained("gs://data", "list"):
        client.bucket_of("gs://data")  # connects, but asks for nothing


def test_an_outage_is_not_mistaken_for_a_damaged_file(bucket, monkeypatch):
    monkeypatch.setattr(client, "RETRY_SECONDS", 0.1)
    bucket.fault = lambda call: 503
    with pytest.raises(ShardlineError, match="could not read it") as caught:
        storage.read_bytes(f"{bucket.location}/file")
    assert caught.value.exit_status == 1


@pytest.mark.parametrize(
    ("request_number", "fault"), [*itertools.product([1, 2, 3], [503, "drop"]), (2, "corrupt"), (3, 404), (3, 410)]
)
def test_an_upload_in_two_chunks_survives_a_fault_in_any_request(bucket, request_number, fault):
    content = bytes(range(251)) * 20_000
    # Only uploads count: Google's client also asks about buckets, from a thread of its own.
    uploads = itertools.count(1)
    bucket.fault = lambda call: fault if call.kind == "upload" and next(uploads) == request_number else None
    assert storage.create(f"{bucket.location}/model", content)
    assert bucket.faults == [fault]
    assert storage.read_bytes(f"{bucket.location}/model") == content


class TokenServer:
    def __init__(self, status):
        self.status = status

    def answer(self, handler, body):
        handler.reply(self.status, {"error": "no token"})


@pytest.mark.parametrize(("status", "exit_status"), [(400, 2), (503, 1)])
def test_an_outage_of_the_token_server_is_not_blamed_on_the_credentials(status, exit_status, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # the library's own retries
    with serving(TokenServer(status)) as address:
        credentials = Credentials(None, "refresh", token_uri=address, client_id="id", client_secret="secret")
        with pytest.raises(ShardlineError) as caught, client.explained("gs://data", "list"):
            credentials.refresh(Request())
    assert caught.value.exit_status == exit_status

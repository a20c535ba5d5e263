"""What is particular to Cloud Storage. ../test_backends.py has what all back ends share."""

import hashlib
import io
import random

import pytest

from shardline.core import storage
from shardline.core.errors import InputError, ShardlineError
from shardline.core.storage.cloud import client


def noise(length):
    return random.Random(length).randbytes(length)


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


def test_large_objects_are_read_in_parts(bucket):
    content = noise(9_000_000)
    location = f"{bucket.location}/large"
    storage.write_bytes(location, content)
    with storage.open_read(location) as file:
        file.seek(5_000_000)
        assert file.read(10) == content[5_000_000:5_000_010]
        assert len(bucket.names("download")) == 1
        file.seek(0)
        assert b"".join(iter(lambda: file.read(70_001), b"")) == content
        assert len(bucket.names("download")) < 10
        file.seek(0)
        assert file.read() == content


@pytest.mark.parametrize("fault", [503, 429, "drop", "corrupt"])
def test_a_download_survives(bucket, fault):
    content = noise(300_000)
    storage.write_bytes(f"{bucket.location}/file", content)
    bucket.fail_once("download", fault)
    assert storage.read_bytes(f"{bucket.location}/file") == content
    assert bucket.faults == [fault]


@pytest.mark.parametrize("fault", [503, "drop"])
def test_a_reservation_survives(bucket, fault):
    bucket.fail_once("upload", fault)
    assert storage.create(f"{bucket.location}/reservation", b"mine")
    assert bucket.faults == [fault]


def test_publishing_ends_with_the_graph_and_overwrites_nothing(bucket):
    for model in ("first", "second"):
        for name in ("saved_model.pb", "variables/data", "z"):
            storage.write_bytes(f"{bucket.location}/{model}/{name}", model.encode())
    storage.publish_folder(f"{bucket.location}/first", f"{bucket.location}/1")
    assert bucket.names("copy")[-1] == "1/saved_model.pb"
    with pytest.raises(ShardlineError, match="has just published"):
        storage.publish_folder(f"{bucket.location}/second", f"{bucket.location}/1")
    assert storage.read_bytes(f"{bucket.location}/1/z") == b"first"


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

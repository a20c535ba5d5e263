"""Transfers in every kind of bucket, also when requests fail."""

import os
import random

import pytest
from poor_link import poor_link

from shardline.core import storage
from shardline.core.errors import InputError, ShardlineError
from shardline.core.progress import Progress
from shardline.core.storage import retries
from shardline.core.storage.checksums import checksums
from shardline.core.storage.cloud.gcs import client as gcs
from shardline.core.storage.cloud.s3 import client as s3
from shardline.pipelines.cluster.uploading import upload_folder


def noise(length):
    return random.Random(length).randbytes(length)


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


@pytest.fixture
def impatient(monkeypatch):
    """A transfer ends at its second failure without progress."""
    monkeypatch.setattr(retries, "FIRST_PAUSE_SECONDS", 0.002)
    for client in (gcs, s3):
        monkeypatch.setattr(client, "RETRY_SECONDS", 0.001)


@pytest.fixture
def link(bucket, monkeypatch):
    with poor_link(os.environ[bucket.endpoint_variable]) as link:
        monkeypatch.setenv(bucket.endpoint_variable, link.address)
        yield link


def test_an_upload_goes_on_from_where_it_stopped(bucket, link, impatient):
    content = noise(17_000_000)
    link.breaks_after = 6_000_000
    assert storage.create(f"{bucket.location}/model", content)
    assert link.breaks >= 3
    link.breaks_after = float("inf")
    assert storage.read_bytes(f"{bucket.location}/model") == content


def test_a_download_goes_on_from_where_it_stopped(bucket, link, impatient, tmp_path):
    content = noise(3_000_000)
    location = f"{bucket.location}/model"
    storage.write_bytes(location, content)
    link.breaks_after = 500_000
    link.carried = 0
    storage.copy_file(location, f"{tmp_path}/model")
    assert (tmp_path / "model").read_bytes() == content
    with storage.open_read(location) as file:
        file.seek(7)
        assert file.read() == content[7:]
    assert link.breaks >= 8
    assert link.carried < 2.5 * len(content)


def test_a_transfer_that_gets_no_further_ends_with_the_status_that_is_retried(bucket, impatient):
    bucket.fault = lambda call: 503 if call.kind == "upload" else None
    with pytest.raises(ShardlineError, match="could not write it") as caught:
        storage.write_bytes(f"{bucket.location}/model", noise(6_000_000))
    assert caught.value.exit_status == 1


def test_a_resumed_download_is_verified(bucket):
    content = noise(300_000)
    storage.write_bytes(f"{bucket.location}/file", content)
    faults = ["corrupt", "drop"]
    bucket.fault = lambda call: faults.pop() if faults and call.kind == "download" else None
    assert storage.read_bytes(f"{bucket.location}/file") == content
    assert bucket.faults == ["drop", "corrupt"]


def test_a_certificate_that_does_not_verify_is_the_users_to_fix(bucket, monkeypatch, tmp_path):
    with poor_link(os.environ[bucket.endpoint_variable], tmp_path / "own.pem") as link:
        monkeypatch.setenv(bucket.endpoint_variable, link.address)
        with pytest.raises(InputError, match=r"no secure connection.*certificate.*_CA_BUNDLE"):
            storage.children(bucket.location)


def test_broken_tls_connections_are_made_again(bucket, monkeypatch, tmp_path):
    content = noise(1_000_000)
    storage.write_bytes(f"{bucket.location}/file", content)
    with poor_link(os.environ[bucket.endpoint_variable], tmp_path / "own.pem") as link:
        monkeypatch.setenv(bucket.endpoint_variable, link.address)
        for variable in ("AWS_CA_BUNDLE", "REQUESTS_CA_BUNDLE"):
            monkeypatch.setenv(variable, f"{tmp_path}/own.pem")
        link.broken_handshakes = 2
        link.breaks_after = 400_000
        assert storage.read_bytes(f"{bucket.location}/file") == content
        assert (link.broken_handshakes, link.breaks) == (0, 2)


def test_publishing_ends_with_the_graph_and_overwrites_nothing(bucket):
    for model in ("first", "second"):
        for name in ("saved_model.pb", "variables/data", "z"):
            storage.write_bytes(f"{bucket.location}/{model}/{name}", model.encode())
    storage.publish_folder(f"{bucket.location}/first", f"{bucket.location}/1")
    written = [call.name for call in bucket.calls if call.kind in ("copy", "upload")]
    assert written[-1] == "1/saved_model.pb"
    with pytest.raises(ShardlineError, match="has just published"):
        storage.publish_folder(f"{bucket.location}/second", f"{bucket.location}/1")
    assert storage.read_bytes(f"{bucket.location}/1/z") == b"first"


def test_checksums_and_a_second_upload_download_nothing(bucket, tmp_path):
    for name in ("same", "changed"):
        (tmp_path / name).write_bytes(b"old")
    folder = f"{bucket.location}/data"
    assert upload_folder(str(tmp_path), folder, Progress()).copied == 2
    (tmp_path / "changed").write_bytes(b"new")
    assert upload_folder(str(tmp_path), folder, Progress()).copied == 1
    assert checksums(folder, lambda name: True) == checksums(str(tmp_path), lambda name: True)
    assert bucket.names("download") == []


def test_an_upload_replaces_another_programs_file_only_on_request(bucket, tmp_path):
    for name in ("labels.xml", "same.xml", "new.xml"):
        (tmp_path / name).write_bytes(b"local")
    folder = f"{bucket.location}/data"
    for name, content in (("labels.xml", b"corrected"), ("same.xml", b"local")):
        if folder.startswith("s3://"):
            bucket.client.put_object(Bucket=bucket.name, Key=f"data/{name}", Body=content)
        else:
            gcs.blob_at(f"{folder}/{name}").upload_from_string(content)
    with pytest.raises(InputError, match=r"data/labels\.xml: .*\(1 such file\).*--replace"):
        upload_folder(str(tmp_path), folder, Progress())
    assert storage.children(folder) == ["labels.xml", "same.xml"]
    assert storage.read_bytes(f"{folder}/labels.xml") == b"corrected"
    assert upload_folder(str(tmp_path), folder, Progress(), replace=True).copied == 2
    assert storage.read_bytes(f"{folder}/labels.xml") == b"local"

"""What is particular to S3. ../test_backends.py and test_transfers.py have what back ends share."""

import hashlib
import io
import os
import random
from pathlib import Path

import pytest
from loopback import free_port, serving
from processes import eventually
from s3_server import use_only

from shardline.core import storage
from shardline.core.errors import InputError, ShardlineError
from shardline.core.storage.checksums import checksums
from shardline.core.storage.cloud.lease import lease
from shardline.core.storage.cloud.s3 import client, objects, uploads
from shardline.core.storage.file_info import ABSENT, crc32c_of

pytestmark = pytest.mark.heavy

SMALLEST_PART = 5 * 2**20
S3 = objects.S3()


@pytest.fixture
def bucket(empty_bucket):
    return empty_bucket("s3")


def put_in_one_part(bucket, name, content):
    """As other programs send a large file: its ETag is no MD5, and it has no CRC-32C."""
    upload = {"Bucket": bucket.name, "Key": name}
    upload["UploadId"] = bucket.client.create_multipart_upload(**upload)["UploadId"]
    part = {"PartNumber": 1, "ETag": bucket.client.upload_part(**upload, PartNumber=1, Body=content)["ETag"]}
    bucket.client.complete_multipart_upload(**upload, MultipartUpload={"Parts": [part]})


def test_a_listing_has_all_pages_and_no_folder_markers(bucket, monkeypatch):
    monkeypatch.setattr(objects, "PAGE_SIZE", 2)
    files = ["a+b & c.jpg", "cats/1.jpg", "cats/2.jpg", "dogs/猫.jpg", "empty.txt"]
    for name in ["", "birds/", "cats_$folder$", *files]:
        bucket.client.put_object(Bucket=bucket.name, Key=f"top/{name}", Body=b"x" if ".jpg" in name else b"")
    top = f"{bucket.location}/top"
    listed = storage.list_files(top)
    assert [info.name for info in listed] == files
    assert listed[0].md5 == hashlib.md5(b"x").hexdigest()
    assert {"birds", "cats", "dogs", "empty.txt"} <= set(storage.children(top))
    storage.remove(top)
    assert storage.children(bucket.location) == []


def test_objects_without_md5_or_crc32c_are_checked_and_followed(bucket):
    for content in (b"123456789", b"987654321"):
        put_in_one_part(bucket, "data/images.zip", content)
        assert Path(storage.local_copy(f"{bucket.location}/data/images.zip")).read_bytes() == content
        assert Path(storage.local_copy(f"{bucket.location}/data"), "images.zip").read_bytes() == content
        expected = {"images.zip": f"9 {crc32c_of(io.BytesIO(content))}"}
        assert checksums(f"{bucket.location}/data", lambda name: True) == expected
    assert storage.list_files(bucket.location)[0].md5 == ""


def test_the_noted_checksum_stands_in_for_the_servers_until_the_content_changes(bucket):
    location = f"{bucket.location}/file"
    storage.write_bytes(location, b"123456789")
    key = {"Bucket": bucket.name, "Key": "file"}
    note = bucket.client.head_object(**key)["Metadata"]
    bucket.client.put_object(**key, Body=b"123456789", Metadata=note)
    assert S3.head(location).info.crc32c == "4waSgw=="
    bucket.client.put_object(**key, Body=b"edited", Metadata=note)
    assert S3.head(location).info.crc32c == ""
    assert storage.read_bytes(location) == b"edited"


def test_a_large_file_is_sent_in_parts_and_keeps_its_condition(bucket, monkeypatch):
    monkeypatch.setattr(uploads, "MOST_BYTES_AT_ONCE", SMALLEST_PART)
    content = random.Random(0).randbytes(SMALLEST_PART + 10)
    location = f"{bucket.location}/large"
    assert storage.create(location, content)
    assert bucket.names("upload").count("large") == 2
    assert S3.head(location).info.crc32c == crc32c_of(io.BytesIO(content))
    assert S3.upload(io.BytesIO(content[::-1]), location, if_generation=ABSENT) is None
    assert storage.read_bytes(location) == content
    assert "Uploads" not in bucket.client.list_multipart_uploads(Bucket=bucket.name)


@pytest.mark.parametrize("fault", [503, "drop"])
def test_an_upload_in_parts_survives_a_fault_in_each_step(bucket, fault):
    content = random.Random(0).randbytes(SMALLEST_PART + 10)
    steps = set()

    def fail_each_step_once(call):
        step = call.kind, call.query.get("partNumber"), "uploadId" in call.query
        is_new = step not in steps
        steps.add(step)
        return fault if is_new and call.kind != "describe" else None

    bucket.fault = fail_each_step_once
    storage.write_bytes(f"{bucket.location}/large", content)
    assert len(bucket.faults) == 5  # in one request; then the start, two parts and the end
    assert storage.read_bytes(f"{bucket.location}/large") == content
    assert S3.head(f"{bucket.location}/large").is_own


def test_an_upload_that_arrives_changed_is_sent_again(bucket):
    bucket.fail_once("upload", "corrupt")
    storage.write_bytes(f"{bucket.location}/file", b"content")
    assert bucket.faults == ["corrupt"]
    assert storage.read_bytes(f"{bucket.location}/file") == b"content"


def test_an_object_that_is_replaced_is_not_read_as_a_mixture(bucket):
    location = f"{bucket.location}/large"
    storage.write_bytes(location, b"a" * 1_000_000)
    with storage.open_read(location) as file, pytest.raises(ShardlineError, match="was replaced"):
        file.read(1)
        storage.write_bytes(location, b"b" * 1_000_000)
        file.read()


def test_a_lock_is_released_on_a_server_without_conditional_deletion(bucket):
    with storage.lock(f"{bucket.location}/work"):
        bucket.fail_once("delete", 501)
    assert bucket.faults == [501]
    assert storage.children(bucket.location) == []


@pytest.mark.parametrize(
    "refusal",
    [lambda etag: 412 if '"' in etag else None, lambda etag: None if '"' in etag else 400],
    ids=["as Ceph and DigitalOcean", "as R2"],
)
def test_locks_and_ranges_work_however_the_server_wants_if_match(bucket, refusal):
    bucket.refuses_if_match = refusal
    lock = f"{bucket.location}/lock"
    with lease(lock, expiry=0.3):
        first = S3.generation(lock)
        eventually(lambda: S3.generation(lock) != first)
    assert storage.children(bucket.location) == []
    storage.write_bytes(lock, b"dead")
    with lease(lock, expiry=0.3):
        assert S3.upload(io.BytesIO(b"late"), lock, if_generation=first) is None
    storage.write_bytes(f"{bucket.location}/large", b"a" * 1_000_000)
    assert storage.open_read(f"{bucket.location}/large").read(3) == b"aaa"


def test_a_server_that_refuses_every_if_match_gets_no_lock(bucket):
    bucket.refuses_if_match = lambda etag: 412
    with pytest.raises(InputError, match="conditional writes"), storage.lock(f"{bucket.location}/work"):
        pass
    assert storage.children(bucket.location) == []


@pytest.mark.parametrize("bundle", [None, "absent.pem", "text.pem"], ids=["a server without TLS", "absent", "damaged"])
def test_faulty_tls_settings_are_the_users_to_fix(bucket, monkeypatch, tmp_path, bundle):
    monkeypatch.setenv("AWS_ENDPOINT_URL", os.environ["AWS_ENDPOINT_URL"].replace("http:", "https:"))
    (tmp_path / "text.pem").write_text("no certificate")
    if bundle:
        monkeypatch.setenv("AWS_CA_BUNDLE", f"{tmp_path}/{bundle}")
    with pytest.raises(InputError, match="no secure connection"):
        storage.children(bucket.location)


class ServerThatIgnoresConditions:
    def answer(self, handler, body):
        handler.reply(204 if handler.command == "DELETE" else 200, headers={"ETag": '"0"'})


def test_a_server_that_ignores_conditions_is_refused(monkeypatch):
    with serving(ServerThatIgnoresConditions()) as address:
        use_only(monkeypatch, address)
        storage.write_bytes("s3://old/data/file", b"")
        with pytest.raises(InputError, match="s3://old: this server ignores conditional writes"):
            storage.create("s3://old/root/reservation", b"mine")


def test_a_missing_bucket_is_named(bucket):
    message = "the bucket s3://absent does not exist at http://127.0.0.1"
    with pytest.raises(InputError, match=message):
        storage.is_folder("s3://absent/data")
    with pytest.raises(InputError, match=message):
        storage.require_writable("s3://absent/data", "")


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"AWS_SECRET_ACCESS_KEY": "wrong"}, "refused the credentials"),
        ({"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "no S3 credentials were found"),
        ({"AWS_SECRET_ACCESS_KEY": ""}, "missing: AWS_SECRET_ACCESS_KEY"),
        ({"AWS_PROFILE": "absent"}, r"profile \(absent\) could not be found"),
        ({"AWS_ENDPOINT_URL": "127.0.0.1:9"}, "An endpoint starts with https://"),
    ],
)
def test_faulty_settings_are_explained(bucket, monkeypatch, variables, words):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=words):
        storage.children(bucket.location)


def test_a_missing_permission_is_named(bucket):
    bucket.fault = lambda call: 403
    with pytest.raises(InputError, match="s3:PutObject"):
        storage.write_bytes(f"{bucket.location}/file", b"")


def test_an_outage_is_not_mistaken_for_a_missing_file(bucket, monkeypatch):
    monkeypatch.setattr(client, "RETRY_SECONDS", 0.5)
    bucket.fault = lambda call: 503
    with pytest.raises(ShardlineError, match="could not read it") as caught:
        storage.is_file(f"{bucket.location}/file")
    assert caught.value.exit_status == 1


def test_an_endpoint_that_does_not_answer_is_named(monkeypatch):
    endpoint = f"http://127.0.0.1:{free_port()}"
    use_only(monkeypatch, endpoint)
    monkeypatch.setattr(client, "FIRST_CONTACT_SECONDS", 0.5)
    with pytest.raises(ShardlineError, match=f"at {endpoint} .no connection"):
        storage.children("s3://data")

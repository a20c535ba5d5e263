import hashlib
import io
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from shardline.core import storage
from shardline.core.errors import InputError, ShardlineError
from shardline.core.storage.cloud import client


@pytest.fixture(params=["disk", "bucket"])
def place(request, bucket, tmp_path):
    return str(tmp_path) if request.param == "disk" else bucket.location


def noise(length):
    return random.Random(length).randbytes(length)


def test_disk_and_bucket_behave_alike(place):
    names = sorted(["a b/ü%2F#?.txt", "ab", "c/d/e", *(f"many/{number:02}" for number in range(20))])
    for name in names:
        storage.write_bytes(f"{place}/top/{name}", name.encode())
    storage.write_bytes(f"{place}/top2/other", b"x")
    top = f"{place}/top"

    assert [(info.name, info.size) for info in storage.list_files(top)] == [(n, len(n.encode())) for n in names]
    assert [info.name for info in storage.list_files(top, [f"{top}/many", f"{top}/a b"])] == ["ab", "c/d/e"]
    assert storage.children(top) == ["a b", "ab", "c", "many"]
    assert len(storage.children(f"{top}/many")) == 20
    assert storage.read_bytes(f"{top}/{names[0]}") == names[0].encode()
    assert storage.is_folder(top) and not storage.is_file(top) and not storage.is_folder(f"{top}/ab")
    storage.copy_folder(f"{top}/c", f"{place}/copy")
    assert storage.read_bytes(f"{place}/copy/d/e") == b"c/d/e"
    storage.remove(top)
    assert storage.children(place) == ["copy", "top2"]
    with pytest.raises(FileNotFoundError):
        storage.read_bytes(f"{top}/ab")


def test_a_failed_write_leaves_nothing(place):
    with pytest.raises(KeyError), storage.open_write(f"{place}/file") as file:
        file.write(b"half")
        raise KeyError
    assert storage.list_files(place) == []


def test_one_of_many_creators_wins(place):
    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(lambda number: storage.create(f"{place}/claim", bytes([number])), range(8)))
    assert sum(won) == 1
    assert storage.read_bytes(f"{place}/claim") == bytes([won.index(True)])


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("gs://data/", "gs://data"), ("gs://data//a/./b/../c/", "gs://data/a/c"), (Path("gs://data/a"), "gs://data/a")],
)
def test_bucket_locations_have_one_spelling(typed, meant):
    assert storage.absolute(typed) == meant


@pytest.mark.parametrize(("typed", "cause"), [("gs://My Data/x", "cannot name a bucket"), ("s3://a/b", "only local")])
def test_unusable_locations_are_refused(typed, cause):
    with pytest.raises(InputError, match=cause):
        storage.absolute(typed)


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
    content, location = noise(9_000_000), f"{bucket.location}/large"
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
    storage.write_bytes(f"{bucket.location}/file", content := noise(300_000))
    bucket.fail_once("download", fault)
    assert storage.read_bytes(f"{bucket.location}/file") == content
    assert bucket.faults == [fault]


@pytest.mark.parametrize("fault", [503, "drop"])
def test_a_claim_survives(bucket, fault):
    bucket.fail_once("upload", fault)
    assert storage.create(f"{bucket.location}/claim", b"mine")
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
    for attempt in (storage.is_folder, lambda folder: storage.require_writable(folder, "")):
        with pytest.raises(InputError, match="the bucket gs://absent does not exist"):
            attempt("gs://absent/data")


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
    monkeypatch.setattr(client, "PATIENCE", 0.1)
    bucket.fault = lambda call: 503
    with pytest.raises(ShardlineError, match="could not read it") as caught:
        storage.read_bytes(f"{bucket.location}/file")
    assert caught.value.exit_status == 1

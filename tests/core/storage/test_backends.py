"""The contract of a back end: the same cases on disk and in every kind of bucket."""

import io
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from buckets import SCHEMES

from shardline.core import storage
from shardline.core.storage.backends import bucket_backend_for
from shardline.core.storage.checksums import checksums, damage
from shardline.core.storage.file_info import ABSENT


@pytest.fixture(params=["disk", *SCHEMES])
def place(request, tmp_path_factory, empty_bucket):
    """An empty folder on each back end."""
    if request.param == "disk":
        return str(tmp_path_factory.mktemp("place"))
    return empty_bucket(request.param).location


def test_files_are_listed_copied_and_removed(place):
    names = sorted(["a b/ü%2F#?.txt", "ab", "c/d/e", *(f"many/{number:02}" for number in range(20))])
    for name in names:
        storage.write_bytes(f"{place}/top/{name}", name.encode())
    storage.write_bytes(f"{place}/top2/other", b"x")
    top = f"{place}/top"

    listed = [(info.name, info.size) for info in storage.list_files(top)]
    assert listed == [(name, len(name.encode())) for name in names]
    assert [info.name for info in storage.list_files(top, [f"{top}/many", f"{top}/a b"])] == ["ab", "c/d/e"]
    assert storage.children(top) == ["a b", "ab", "c", "many"]
    assert len(storage.children(f"{top}/many")) == 20
    assert storage.read_bytes(f"{top}/{names[0]}") == names[0].encode()
    assert storage.is_folder(top)
    assert not storage.is_file(top)
    assert not storage.is_folder(f"{top}/ab")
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
        won = list(pool.map(lambda number: storage.create(f"{place}/reservation", bytes([number])), range(8)))
    assert sum(won) == 1
    assert storage.read_bytes(f"{place}/reservation") == bytes([won.index(True)])


def test_a_missing_location_is_empty_and_cannot_be_read(place):
    absent = f"{place}/absent"
    assert not storage.is_file(absent)
    assert not storage.is_folder(absent)
    assert storage.children(absent) == []
    assert storage.list_files(absent) == []
    storage.remove(absent)
    for read in (storage.size, storage.open_read, storage.read_bytes):
        with pytest.raises(FileNotFoundError):
            read(absent)


def test_a_file_is_replaced_only_when_its_write_ends(place):
    location = f"{place}/new/folder/file"
    storage.write_bytes(location, b"old")
    with storage.open_write(location) as file:
        file.write(b"newer")
        file.flush()
        assert storage.read_bytes(location) == b"old"
    assert storage.read_bytes(location) == b"newer"
    assert storage.size(location) == 5


@pytest.mark.parametrize("repeats", [1, 2000], ids=["small", "read in ranges"])
def test_an_open_file_can_seek(place, repeats):
    content = bytes(range(251)) * repeats
    storage.write_bytes(f"{place}/file", content)
    with storage.open_read(f"{place}/file") as file:
        file.seek(-3, os.SEEK_END)
        assert file.read() == content[-3:]
        file.seek(10)
        file.seek(5, os.SEEK_CUR)
        assert file.read(4) == content[15:19]
        assert file.tell() == 19


def test_checking_that_a_folder_is_writable_leaves_nothing(place):
    storage.require_writable(f"{place}/root", "")
    assert storage.list_files(place) == []


def test_a_lock_makes_the_second_holder_wait(place):
    waiting = threading.Event()
    holders = []

    def hold_second():
        with storage.lock(f"{place}/work", on_wait=waiting.set):
            holders.append("second")

    with ThreadPoolExecutor(1) as pool:
        with storage.lock(f"{place}/work"):
            second = pool.submit(hold_second)
            assert waiting.wait(60)
            holders.append("first")
        second.result()
    assert holders == ["first", "second"]


def test_a_local_folder_is_published_and_read_back(place, tmp_path):
    model = tmp_path / "model"
    storage.write_bytes(f"{model}/saved_model.pb", b"graph")
    storage.write_bytes(f"{model}/variables/data", b"weights")
    published = f"{place}/serving/1"
    storage.publish_folder(str(model), published)
    assert [info.name for info in storage.list_files(place)] == ["serving/1/saved_model.pb", "serving/1/variables/data"]
    assert Path(storage.local_copy(published), "variables/data").read_bytes() == b"weights"
    storage.copy_file(f"{published}/saved_model.pb", f"{tmp_path}/copy")
    assert (tmp_path / "copy").read_bytes() == b"graph"


def test_checksums_find_damaged_and_missing_files(place):
    storage.write_bytes(f"{place}/file", b"123456789")
    expected = checksums(place, lambda name: True)
    assert expected == {"file": "9 4waSgw=="}  # 0xE3069283, the standard check value of CRC-32C
    assert damage(place, expected) == ""
    storage.write_bytes(f"{place}/file", b"123456780")
    assert damage(place, expected) == f"{place}/file is damaged"
    storage.remove(f"{place}/file")
    assert damage(place, expected) == f"{place}/file is missing"


def test_a_bucket_writes_and_deletes_only_at_the_given_generation(bucket):
    backend = bucket_backend_for(bucket.location)
    location = f"{bucket.location}/object"
    assert backend.generation(location) == ABSENT
    first = backend.upload(io.BytesIO(b"first"), location, if_generation=ABSENT)
    second = backend.upload(io.BytesIO(b"second"), location, if_generation=first)
    assert second not in (None, ABSENT, first)
    assert backend.upload(io.BytesIO(b"late"), location, if_generation=first) is None
    assert backend.upload(io.BytesIO(b"second"), location, if_generation=first) == second

    backend.delete(location, if_generation=first)
    assert backend.generation(location) == second
    backend.delete(location, if_generation=second)
    assert backend.generation(location) == ABSENT
    assert backend.upload(io.BytesIO(b"too late"), location, if_generation=second) is None


def test_local_work_imports_no_code_for_buckets(tmp_path):
    program = """
import sys
from shardline.core import storage

with storage.lock("work"), storage.staged("model") as (local, _):
    storage.write_bytes(f"{local}/saved_model.pb", b"graph")
storage.publish_folder(storage.local_copy("model"), storage.absolute("serving/1"))
assert storage.is_remote(storage.absolute("gs://data")) and storage.is_remote(storage.absolute("s3://data"))
for_buckets = ("shardline.core.storage.cloud", "google.cloud.storage", "boto")
print([name for name in sys.modules if name.startswith(for_buckets)])
"""
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert printed.strip() == "[]"

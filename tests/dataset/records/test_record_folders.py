import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from labelled_data import put, read, records_in, samples, write_voc
from strict_bucket import strict_bucket

from shardline.core import storage
from shardline.core.errors import InputError
from shardline.core.progress import Progress
from shardline.dataset.records import record_folders
from shardline.dataset.records import shards as shard_writing
from shardline.dataset.records.encoding import Encoder
from shardline.dataset.records.record_folders import write_numbered, write_splits


def write(dataset, folder, count=None):
    write_splits(dataset, str(folder), Encoder(dataset.labels), count, Progress())
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.glob("*/*")}


@settings(max_examples=6)
@given(images=st.integers(2, 25), count=st.integers(1, 7))
def test_every_image_is_in_exactly_one_balanced_shard_and_the_same_each_time(tmp_path_factory, images, count):
    root = tmp_path_factory.mktemp("shards")
    write_voc(root / "data", samples(images))
    dataset = read(root / "data")
    assert write(dataset, root / "first", count) == write(dataset, root / "second", count)
    for split in ("train", "eval"):
        shards = [records_in([path]) for path in root.glob(f"first/Split-{split}/*")]
        names = sorted(record["image/filename"][0].decode() for shard in shards for record in shard)
        assert names == [example.name for example in dataset.split(split)]
        assert max(map(len, shards)) - min(map(len, shards)) <= 1


def test_records_are_never_written_over_the_data(tmp_path):
    write_voc(tmp_path / "data", samples())
    before = write(read(tmp_path / "data"), tmp_path / "out")
    with pytest.raises(InputError, match="part of the data"):
        write(read(tmp_path / "out/Split-train"), tmp_path / "out")
    assert all((tmp_path / "out" / name).read_bytes() == content for name, content in before.items())


def test_an_image_that_changed_since_its_check_is_refused(tmp_path):
    write_voc(tmp_path / "data", samples())
    dataset = read(tmp_path / "data")
    put(tmp_path / "data/img3.jpg", b"")
    with pytest.raises(InputError, match=r"img3\.jpg: the image changed"):
        write(dataset, tmp_path / "out")


def test_a_failure_in_a_later_shard_leaves_the_earlier_records_whole(tmp_path):
    write_voc(tmp_path / "data", samples())
    before = write(read(tmp_path / "data"), tmp_path / "out", 2)
    write_voc(tmp_path / "data", samples(20))
    dataset = read(tmp_path / "data")
    put(tmp_path / "data" / dataset.split("eval")[0].name, b"")
    with pytest.raises(InputError, match="the image changed"):
        write(dataset, tmp_path / "out", 2)
    after = {str(path.relative_to(tmp_path / "out")): path.read_bytes() for path in tmp_path.glob("out/*/*")}
    assert after == before


@pytest.fixture
def dataset(tmp_path):
    write_voc(tmp_path / "data", samples())
    return read(tmp_path / "data")


@pytest.fixture(params=["disk", "bucket"])
def out(request, tmp_path):
    if request.param == "disk":
        yield f"{tmp_path}/out"
    else:
        with strict_bucket(tmp_path / "cache") as bucket:
            yield f"{bucket.location}/out"


def files_in(folder):
    names = [info.name for info in storage.list_files(folder) if not info.name.startswith(".shardline-records")]
    return {name: storage.read_bytes(f"{folder}/{name}") for name in names}


def write_with_map(dataset, out, count, label_map=b"map"):
    write_splits(dataset, out, Encoder(dataset.labels), count, Progress(), {f"{out}/label_map.pbtxt": label_map})


def test_only_shards_that_were_written_here_are_removed(dataset, out):
    write_with_map(dataset, out, 3)
    earlier = files_in(out)
    theirs = {
        "Split-train/data-00000-of-00007.tfrecord": earlier["Split-train/data-00000-of-00003.tfrecord"],
        "Split-train/data-00001-of-00003.tfrecord": b"edited",
        "Split-test/data-00000-of-00001.tfrecord": b"theirs",
    }
    for name, content in theirs.items():
        storage.write_bytes(f"{out}/{name}", content)
    write_with_map(dataset, out, 1, b"new map")
    after = files_in(out)
    assert theirs.items() <= after.items()
    assert after["label_map.pbtxt"] == b"new map"
    assert after.keys() - theirs.keys() == {
        "label_map.pbtxt",
        "Split-train/data-00000-of-00001.tfrecord",
        "Split-eval/data-00000-of-00001.tfrecord",
    }


@pytest.mark.parametrize("name", ["Split-train/data-00000-of-00001.tfrecord", "label_map.pbtxt"])
def test_another_programs_file_is_never_replaced(dataset, out, name):
    storage.write_bytes(f"{out}/{name}", b"theirs")
    with pytest.raises(InputError, match=f"{name}: it would be replaced"):
        write_with_map(dataset, out, 1)
    assert files_in(out) == {name: b"theirs"}


def test_the_users_label_map_stays_theirs_although_it_was_once_the_same(dataset, tmp_path):
    put(tmp_path / "out/label_map.pbtxt", b"map")
    write_with_map(dataset, f"{tmp_path}/out", 1)
    with pytest.raises(InputError, match="it would be replaced"):
        write_with_map(dataset, f"{tmp_path}/out", 1, b"another map")


def test_numbered_files_of_another_program_are_neither_removed_nor_replaced(dataset, out):
    def write_numbers(name, count):
        write_numbered(list(dataset.examples), f"{out}/{name}.record", Encoder(dataset.labels), count, Progress())

    write_numbers("train", 3)
    write_numbers("test", 1)
    storage.write_bytes(f"{out}/train_3.record", b"theirs")
    write_numbers("train", 2)
    assert sorted(files_in(out)) == ["test_0.record", "train_0.record", "train_1.record", "train_3.record"]
    with pytest.raises(InputError, match=r"train_3\.record: it would be replaced"):
        write_numbers("train", 4)
    assert files_in(out)["train_3.record"] == b"theirs"


def test_both_sets_are_still_known_after_an_interruption_among_the_moves(dataset, tmp_path, monkeypatch):
    def move_and_stop(source, target):
        move(source, target)
        raise KeyboardInterrupt

    write(dataset, tmp_path / "out", 3)
    move = record_folders._move
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(record_folders, "_move", move_and_stop)
        write(dataset, tmp_path / "out", 2)
    assert write(dataset, tmp_path / "out", 1) == write(dataset, tmp_path / "fresh", 1)


def test_after_a_clusters_workers_only_their_unfinished_files_are_removed(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(shard_writing, "on_cluster", lambda: True)
    workers = put(tmp_path / f"out/Split-train/.{'0' * 32}.partial", b"half")
    users = put(tmp_path / "out/Split-train/download.partial", b"theirs")
    write(dataset, tmp_path / "out")
    assert (workers.exists(), users.exists()) == (False, True)

import hashlib
import multiprocessing
from pathlib import Path

import numpy as np
import pytest
from labelled_data import encoded, put
from PIL import Image

from shardline.core.data.dataset import Example
from shardline.core.data.instances import Instances
from shardline.core.data.sources import Source
from shardline.core.errors import InputError
from shardline.core.progress import Progress
from shardline.dataset.records.encoding import Encoder
from shardline.dataset.records.shards import deal, shard_locations, write_shards
from shardline.models.sizing import resize_for


@pytest.fixture
def examples(tmp_path):
    made = []
    for number, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (70, 20, 30, 3), np.uint8)):
        file = tmp_path / f"{number}.png"
        put(file, encoded(Image.fromarray(pixels), "PNG"))
        md5 = hashlib.md5(file.read_bytes()).hexdigest()
        made.append(Example(file.name, Source(str(file)), md5, 20, 30, "train", Instances.of_classes(0)))
    return made


def write(examples, folder, processes):
    encoder = Encoder({0: "noise"}, resize_for("classification", (16, 16)), str(folder / "cache"), frozenset(["3.png"]))
    shards = deal("classification", examples, shard_locations(str(folder), "train", 3))
    written = write_shards(shards, encoder, Progress(), processes)
    return [(Path(shard.location).read_bytes(), shard.images, shard.bytes, shard.from_cache) for shard in written]


def test_processes_write_what_threads_do_and_then_end(examples, tmp_path):
    assert write(examples, tmp_path / "processes", 2) == write(examples, tmp_path / "threads", 0)
    assert not multiprocessing.active_children()


def test_an_image_that_changed_is_named_by_the_process_that_met_it(examples, tmp_path):
    (tmp_path / "5.png").write_bytes(b"other")
    with pytest.raises(InputError, match=r"^5\.png: the image changed"):
        write(examples, tmp_path / "out", 1)
    assert not list((tmp_path / "out/Split-train").glob(".*"))

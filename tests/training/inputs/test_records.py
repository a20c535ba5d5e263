from collections import Counter

import pytest
from harms import flip_a_bit
from networks import spec_of, write_squares

from shardline.core.errors import ShardlineError
from shardline.core.progress import Progress
from shardline.core.settings.data import DataSettings
from shardline.dataset.reading import read_dataset
from shardline.dataset.records.encoding import Encoder
from shardline.dataset.records.shards import Shard, plan_splits, write_shards
from shardline.models.networks.build import build_network
from shardline.models.sizing import resize_for
from shardline.training.inputs.record_index import RecordIndex
from shardline.training.inputs.records import Inputs


@pytest.fixture(scope="module")
def network():
    return build_network(spec_of())


@pytest.mark.parametrize("budget", [0, 100_000, 10**9], ids=["no cache", "records", "images"])
@pytest.mark.parametrize(("hosts", "shards"), [(1, 3), (2, 4), (2, 3), (2, 1)])
def test_the_hosts_together_see_each_example_once_in_every_epoch(tmp_path, network, hosts, shards, budget):
    dataset = read_dataset(str(write_squares(tmp_path / "data", count=12)), DataSettings(), progress=Progress())
    dataset.examples = [example._replace(split="train") for example in dataset.examples]
    encoder = Encoder(dataset.labels, resize_for("detection", (64, 96)))
    written = write_shards(plan_splits(dataset, str(tmp_path / "out"), encoder, shards), encoder, Progress())
    inputs = Inputs(network, [w.location for w in written], 12, sum(w.bytes for w in written), 1, budget)
    feeds = [inputs.for_host(host, hosts).shuffled(1, seed=3).as_numpy_iterator() for host in range(hosts)]
    for _ in range(3):
        seen = Counter(next(feed)["images"].tobytes() for feed in feeds for _ in range(12 // hosts))
        assert len(seen) == 12


@pytest.mark.parametrize(("wanted", "shards", "images"), [(100, 1, 100), (251, 2, 251), (5000, 4, 1000)])
def test_the_first_images_need_only_the_first_shards(network, wanted, shards, images):
    first = Inputs(network, list("abcd"), 1000, 4000, 1, 0).first(wanted)
    assert (first.shards, first.images, first.record_bytes) == (list("abcd")[:shards], images, 1000 * shards)


def test_a_record_that_is_read_alone_is_checked(tmp_path, network):
    dataset = read_dataset(str(write_squares(tmp_path / "data", count=12)), DataSettings(), progress=Progress())
    encoder = Encoder(dataset.labels, resize_for("detection", (64, 96)))
    [shard] = write_shards([Shard(str(tmp_path / "shard"), dataset.examples[:1])], encoder, Progress())
    index = RecordIndex(Inputs(network, [shard.location], 1, shard.bytes, 1, 0))
    assert index.record(0) == encoder.encode("detection", dataset.examples[0])[0]
    flip_a_bit(shard.location)
    with pytest.raises(ShardlineError, match="shard changed during training"):
        index.record(0)

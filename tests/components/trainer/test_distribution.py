import json
import math
import os
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from command import SHARDLINE, as_json
from networks import spec_of, write_squares

from shardline.components.example_gen.reading import read_dataset
from shardline.components.trainer.inputs import Inputs
from shardline.components.transform.encoding import Encoder
from shardline.components.transform.shards import plan_splits, write_shards
from shardline.core.data_settings import DataSettings
from shardline.core.progress import Progress
from shardline.vision.sizing import resize_for
from shardline.vision.tasks import TASKS

SUPPORT = Path(__file__).parents[2] / "support"


@pytest.mark.heavy
@pytest.mark.parametrize("task", TASKS)
def test_the_tpu_step_compiles_and_four_replicas_match_one(task):
    done = subprocess.run([sys.executable, SUPPORT / "replicas.py", task], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    result = json.loads(done.stdout)
    assert result["four"] == pytest.approx(result["one"], rel=1e-4)
    assert result["difference"] < 1e-2  # of the weights' change
    assert all(math.isfinite(value) and value > 0 for value in result["bfloat16"])


@pytest.fixture(scope="module")
def network():
    return TASKS["detection"].network(spec_of())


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


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.mark.heavy
def test_two_loopback_workers_train_one_model(tmp_path):
    data = write_squares(tmp_path / "data")
    arguments = [data, "--root", tmp_path / "root", "--set", "train.steps=75", "--set", "model.image_size=96"]
    for stage in ("example_gen", "transform"):
        as_json("stage", stage, *arguments)
    hosts = os.environ | {"SHARDLINE_WORKERS": ",".join(f"127.0.0.1:{free_port()}" for _ in range(2))}
    command = [SHARDLINE, "stage", "trainer", *map(str, arguments)]
    workers = [subprocess.Popen(command, env=hosts | {"JOB_COMPLETION_INDEX": str(index)}) for index in range(2)]
    try:
        assert [worker.wait(timeout=400) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    assert "on 2 cpu" in (tmp_path / "root/runs/data/trainer.json").read_text()
    assert len(list(tmp_path.glob("root/trainer/*/manifest.json"))) == 1
    assert Path(as_json("stage", "evaluator", *arguments)["path"], "BLESSED").exists()

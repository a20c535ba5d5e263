"""The accelerator's step on logical devices, and training on two hosts."""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

import pytest
from command import SHARDLINE, as_json
from loopback import free_port
from networks import write_squares

SUPPORT = Path(__file__).parents[1] / "support"


@pytest.mark.parametrize(
    ("task", "name"), [("detection", "resnet18"), ("detection", "dense-resnet18"), ("classification", "resnet18")]
)
def test_the_tpu_step_compiles_and_four_gpus_match_it(task, name):
    done = subprocess.run([sys.executable, SUPPORT / "replicas.py", task, name], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    result = json.loads(done.stdout)
    assert result["four"] == pytest.approx(result["one"], rel=1e-4)
    assert result["difference"] < 1e-2  # of the weights' change
    assert all(math.isfinite(value) and value > 0 for value in result["bfloat16"])


def on_two_hosts(*command):
    """Run the command as each of two hosts, and return what each prints."""
    addresses = ",".join(f"127.0.0.1:{free_port()}" for _ in range(2))
    workers = []
    for index in range(2):
        environment = os.environ | {"SHARDLINE_WORKERS": addresses, "JOB_COMPLETION_INDEX": str(index)}
        workers.append(subprocess.Popen([*map(str, command)], env=environment, stdout=subprocess.PIPE))
    try:
        outputs = [worker.communicate(timeout=400)[0] for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    assert [worker.returncode for worker in workers] == [0, 0]
    return outputs


def test_two_workers_see_each_example_once_per_epoch_and_train_one_model(tmp_path):
    write_squares(tmp_path / "data/train", count=32)
    write_squares(tmp_path / "data/valid", count=8, seed=1)
    root = tmp_path / "root"
    arguments = [tmp_path / "data", "--root", root, "--set", "train.steps=75", "--set", "model.image_size=96"]
    as_json("stage", "example_gen", *arguments)
    records = as_json("stage", "transform", *arguments)["path"]

    first, second = map(json.loads, on_two_hosts(sys.executable, SUPPORT / "one_host.py", root, records))
    assert len(first) == len(second) == 3
    for first_share, second_share in zip(first, second, strict=True):
        epoch = first_share + second_share
        assert len(epoch) == len(set(epoch)) == 32

    on_two_hosts(SHARDLINE, "stage", "trainer", *arguments)
    assert "on 2 cpu" in (root / "runs/data/trainer.json").read_text()
    assert len(list(root.glob("trainer/*/manifest.json"))) == 1
    assert Path(as_json("stage", "evaluator", *arguments)["path"], "BLESSED").exists()

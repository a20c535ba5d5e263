import json
import signal
from pathlib import Path

import pytest
from command import SHARDLINE, as_json, assignments, shardline
from processes import started, wait_until

from shardline.tools.data.demo import write_demo_data


@pytest.fixture
def in_containers(podman, tmp_path):
    podman.image("cpu")
    return ["--root", tmp_path / "root", "--runner=docker", f"--set=cluster.image={podman.repository}"]


def test_the_pipeline_runs_in_containers_to_a_blessed_model(podman, in_containers, tmp_path):
    write_demo_data(data := str(tmp_path / "python3 shapes"), 60)
    result = as_json("run", data, *in_containers, *assignments({"model.image_size": 128, "train.steps": 100}))

    assert result["blessed"] and result["metrics"]["eval"]["AP50"] >= result["min_score"] > 0
    assert Path(result["model"], "saved_model.pb").is_file() and Path(result["report"]).is_file()
    events = podman("events", "--stream=false", "--filter=event=start", "--format=json").stdout.splitlines()
    ours = [event for event in map(json.loads, events) if result["run_id"] in event["Attributes"].values()]
    assert [event["Image"] for event in ours] == 5 * [podman.image("cpu")]


def test_bad_data_in_a_container_gets_its_message(in_containers, tmp_path):
    (tmp_path / "empty").mkdir()
    assert str(tmp_path / "empty") in shardline("run", tmp_path / "empty", *in_containers, status=2).stderr


def test_a_missing_image_is_not_pulled(in_containers, shapes):
    refusal = shardline("run", shapes, *in_containers, "--set=cluster.image=localhost/absent:1", status=2)
    assert "--target cpu -t localhost/absent:1-cpu" in refusal.stderr


@pytest.mark.parametrize(("victim", "status"), [("container", 1), ("command", 128 + signal.SIGTERM)])
def test_a_run_that_is_cut_short_fails_and_leaves_no_container(podman, in_containers, shapes, tmp_path, victim, status):
    def containers():
        (run,) = (tmp_path / "root/runs").iterdir()
        return podman("ps", "--quiet", f"--filter=label=shardline.run={run.name}").stdout.split()

    endless = assignments({"model.image_size": 64, "train.steps": 100_000, "train.patience": 0})
    with started(SHARDLINE, "run", shapes, *in_containers, *endless) as command:
        wait_until(lambda: any(tmp_path.glob("root/runs/*/trainer.json")), command)
        (trainer,) = containers()
        podman("kill", trainer) if victim == "container" else command.terminate()
        assert command.wait(120) == status
    assert containers() == []


@pytest.mark.parametrize("target", ["cpu", "tpu"])
def test_an_image_is_unprivileged_and_compiled(podman, target):
    script = (
        "import os, sys, kfp.dsl, shardline.cli.main as main;"
        "print(os.getuid(), os.access(sys.prefix, os.W_OK), [os.path.exists(m.__cached__) for m in (kfp.dsl, main)])"
    )
    assert podman.run(target, "python3", "-c", script).stdout == "1000 False [True, True]\n"


def test_the_cpu_image_hands_beams_flags_to_its_launcher(podman):
    assert podman.run("cpu", "--id=1", "--logging_endpoint=x").stdout == "boot --id=1 --logging_endpoint=x\n"


def test_the_tpu_image_imports_the_trainer(podman):
    script = (
        "import importlib.metadata as m, shardline.components.trainer.training;"
        "installed = {d.name.replace('_', '-') for d in m.distributions()};"
        "print(sorted(installed & {'tensorflow', 'tensorflow-tpu', 'libtpu'}))"
    )
    assert podman.run("tpu", "python3", "-c", script).stdout.endswith("['libtpu', 'tensorflow-tpu']\n")


def test_the_tpu_image_says_that_there_is_no_tpu(podman, shapes):
    command = ["shardline", "run", "/data", "--root=/tmp/root"]
    settings = assignments({"train.accelerator": "tpu", "model.weights": "none"})
    refusal = podman.run("tpu", *command, *settings, options=[f"--volume={shapes}:/data:ro"], status=2)
    assert "no TPU" in refusal.stderr and "Traceback" not in refusal.stderr

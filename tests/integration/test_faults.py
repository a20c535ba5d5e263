"""Runs that are really killed, run out of disk, and race each other."""

import json
import os
import re
import signal
import subprocess
from contextlib import contextmanager, suppress

import numpy as np
import psutil
import pytest
from command import SHARDLINE, as_json, assignments, shardline
from networks import run_stages, write_squares
from processes import wait_until

from shardline.core import storage
from shardline.models.runtime import tf
from shardline.store.manifests import TrainerManifest
from shardline.store.root import Root
from shardline.store.runs import runs_in

# Two phases: heads on cached features until step 80, then everything on images. Scored and saved at 50, 80, 131…
TWO_PHASES = {"preset": "accurate", "train.steps": 200, "train.batch_size": 4, "model.image_size": 64}
QUICK = {"train.steps": 50, "train.batch_size": 8, "model.image_size": 64}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_squares(tmp_path_factory.mktemp("colours") / "colours", "classification")


@contextmanager
def running(data, root, settings, runner="warm"):
    """A run in a process group of its own, as a shell would start it."""
    command = [SHARDLINE, "run", str(data), "--root", str(root), "--runner", runner, "--json", *assignments(settings)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, process_group=0, **pipes) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                kill(process)


def preempt(process):
    process.terminate()


def press_ctrl_c(process):
    os.killpg(process.pid, signal.SIGINT)


def kill(process):
    os.killpg(process.pid, signal.SIGKILL)


def wait_until_gone(process):
    with suppress(psutil.NoSuchProcess):
        while process.status() != psutil.STATUS_ZOMBIE:
            with suppress(psutil.TimeoutExpired):
                process.wait(0.1)


def interrupt(data, root, settings, how, phase, step, runner="warm"):
    """Stop a run at a step of a phase. Returns what it printed, once it and all its stages have gone."""
    earlier = len(runs_in(root))

    def reached():
        statuses = [run.statuses.get("trainer") for run in runs_in(root)[earlier:]]
        return any(status and status.activity == phase and status.completed >= step for status in statuses)

    with running(data, root.location, settings, runner) as process:
        wait_until(reached, process)
        stages = psutil.Process(process.pid).children(recursive=True)
        how(process)
        _, log = process.communicate(timeout=120)
    for stage in stages:
        wait_until_gone(stage)
    assert process.returncode not in (0, 1)
    assert "Traceback" not in log
    return log


def saved_step(text):
    return int(re.search(r"stopped after saving step (\d+)", text)[1])


def losses(model):
    return [(point.step, point.loss) for point in model.history]


def exported_variables(model, root):
    return tf.train.load_checkpoint(model.path(root, "Format-Serving/variables/variables"))


def test_a_run_interrupted_in_every_way_ends_with_the_same_model(data, tmp_path):
    root = Root(str(tmp_path / "root"))
    log = interrupt(data, root, TWO_PHASES, preempt, phase="heads", step=1)
    preempted = saved_step(log)
    assert 0 < preempted <= 80

    log = interrupt(data, root, TWO_PHASES, press_ctrl_c, phase="fine-tuning", step=3)
    assert f"resuming from the checkpoint of step {preempted}" in log
    cancelled = saved_step(log)
    assert cancelled > 80

    [checkpoint] = tmp_path.glob(f"root/trainer/*/checkpoints/step-{cancelled}.data*")
    with checkpoint.open("r+b") as file:
        file.write(b"rot")
    log = interrupt(data, root, TWO_PHASES, kill, phase="fine-tuning", step=60)
    assert f"{checkpoint} is damaged" in log
    assert "resuming from the checkpoint of step 80" in log

    done = shardline("run", data, "--root", root.location, "--json", *assignments(TWO_PHASES))
    assert int(re.search(r"resuming from the checkpoint of step (\d+)", done.stderr)[1]) > cancelled
    states = [run["state"] for run in as_json("runs", "--root", root.location)["runs"]]
    assert states == ["stopped", "stopped", "unfinished", "done"]

    resumed = TrainerManifest.read(f"{json.loads(done.stdout)['stages']['trainer']['path']}/manifest.json")
    request, straight = run_stages(data, tmp_path / "straight", TWO_PHASES, until="trainer")
    assert losses(resumed) == losses(straight["trainer"])
    actual = exported_variables(resumed, root)
    expected = exported_variables(straight["trainer"], request.root)
    for name in actual.get_variable_to_shape_map().keys() - {"_CHECKPOINTABLE_OBJECT_GRAPH"}:
        np.testing.assert_array_equal(actual.get_tensor(name), expected.get_tensor(name))


def kill_the_command(process):
    process.kill()


def test_under_kfp_a_run_saves_on_ctrl_c_and_goes_on(data, tmp_path):
    root = Root(str(tmp_path / "root"))
    settings = QUICK | {"train.backbone": "train", "train.batch_size": 2, "gate.min_score": 0}
    step = saved_step(interrupt(data, root, settings, press_ctrl_c, "fine-tuning", step=1, runner="subprocess"))
    done = shardline("run", data, "--root", root.location, "--runner=subprocess", *assignments(settings))
    assert f"resuming from the checkpoint of step {step}" in done.stderr
    assert "Published version 1" in done.stdout


def test_the_warm_process_saves_and_ends_when_the_command_is_killed(data, tmp_path):
    root = Root(str(tmp_path / "root"))
    endless = QUICK | {"train.backbone": "train", "train.steps": 100_000}
    interrupt(data, root, endless, kill_the_command, "fine-tuning", step=1)
    [run] = runs_in(root)
    assert run.statuses["trainer"].state == "stopped"
    assert saved_step(run.statuses["trainer"].notes[-1]) > 0


def test_a_full_disk_is_explained_and_the_run_goes_on_once_there_is_room(data, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk], check=True)

    def run_with(size, status):
        subprocess.run(["mount", "-o", f"remount,size={size}", disk], check=True)
        # With random weights a checkpoint holds the backbone, so the disk can fill between it and the export.
        settings = QUICK | {"model.weights": "none", "train.backbone": "frozen", "gate.min_score": 0}
        return shardline("run", data, "--root", disk / "root", *assignments(settings), status=status)

    def last_statuses():
        return runs_in(Root(f"{disk}/root"))[-1].statuses

    try:
        # A checkpoint and each of the three copies of the model take 46 MB.
        for size, stage in [("64k", "example_gen"), ("200k", "transform"), ("70m", "trainer"), ("170m", "pusher")]:
            assert f"{disk}/root: the disk is full" in run_with(size, 1).stderr
            assert list(last_statuses())[-1] == stage
            assert not list(disk.glob("root/serving/*/*"))
        assert "resuming from the checkpoint of step 50" in last_statuses()["trainer"].notes
        assert "Published version 2" in run_with("300m", 0).stdout
        assert [path.name for path in disk.glob("root/serving/*/*")] == ["2"]
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_records_on_a_full_disk_says_so_and_leaves_the_earlier_ones_whole(data, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=140k", "tmpfs", disk], check=True)

    def files():
        return {path: path.read_bytes() for path in disk.rglob("*") if path.is_file()}

    try:
        shardline("records", data, "--out", disk / "records", "--shards=3")
        before = files()
        more = write_squares(tmp_path / "more", "classification", 60, names=("blue", "green"))
        refusal = shardline("records", more, "--out", disk / "records", "--shards=3", status=1).stderr
        assert f"{disk}/records: the disk is full. No file has been replaced." in refusal
        assert files() == before
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def race(data, root, first, second):
    """The results of two runs that start together, one with each of the settings."""
    with running(data, root, first) as one, running(data, root, second) as other:
        outputs = [process.communicate(timeout=400) for process in (one, other)]
    assert (one.returncode, other.returncode) == (0, 0), outputs
    return [json.loads(output) for output, _ in outputs]


def test_two_equal_runs_at_once_train_and_publish_once(data, tmp_path):
    results = race(data, tmp_path / "root", QUICK, QUICK)
    assert sorted(result["stages"]["trainer"]["reused"] for result in results) == [False, True]
    assert [result["version"] for result in results] == [1, 1]
    assert [path.name for path in tmp_path.glob("root/serving/*/*")] == ["1"]


def test_in_a_bucket_a_preempted_run_resumes_while_another_races_it(data, bucket):
    root = Root(f"{bucket.location}/root")
    settings = QUICK | {"gate.tolerance": 1, "gate.class_tolerance": 1}
    longer = settings | {"train.steps": 120, "train.backbone": "train", "train.batch_size": 2, "gate.min_score": 0}
    step = saved_step(interrupt(data, root, longer, preempt, phase="fine-tuning", step=1))
    results = race(data, root.location, longer, settings)
    assert sorted(result["version"] for result in results) == [1, 2]
    assert [len(result["comparisons"]) + 1 for result in results] == [result["version"] for result in results]
    [resumed] = [run for run in runs_in(root) if run.id == results[0]["run_id"]]
    assert f"resuming from the checkpoint of step {step}" in resumed.statuses["trainer"].notes
    for result in results:
        evaluated = storage.list_files(f"{result['stages']['evaluator']['path']}/Format-Serving")
        assert storage.list_files(result["model"]) == evaluated

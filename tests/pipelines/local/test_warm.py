"""A local run's processes: what they import, and how their failures reach the user."""

import json
import subprocess
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from command import SHARDLINE, as_json, assignments, shardline
from networks import write_squares
from processes import wait_until

SETTINGS = assignments({"model.name": "resnet18", "model.image_size": 64, "train.steps": 20, "gate.min_score": 0})


def imports_in_log(home, result):
    """The modules that the run's processes imported, once for each process."""
    log = Path(home, "shardline-runs/runs", result["run_id"], "pipeline.log").read_text()
    return [line.rpartition("|")[2].strip() for line in log.splitlines() if line.startswith("import time:")]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    home = tmp_path_factory.mktemp("python3 {{$}} ü")  # kfp.local rewrites such text in its arguments
    write_squares(home / "colours", "classification", 30)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPROFILEIMPORTTIME", "1")
        first = as_json("run", "colours", *SETTINGS, cwd=home)
        second = as_json("run", "colours", *SETTINGS, cwd=home)
    return SimpleNamespace(home=home, first=first, second=second)


@pytest.mark.heavy
def test_a_run_imports_the_trainer_once_and_neither_beam_nor_kfp(runs):
    imported = imports_in_log(runs.home, runs.first)
    assert runs.first["published"]
    assert imported.count("shardline.training.loop") == 1  # TensorFlow's own import is silenced
    assert not {"apache_beam", "kfp"} & set(imported)


@pytest.mark.heavy
def test_an_unchanged_run_imports_no_tensorflow(runs):
    imported = imports_in_log(runs.home, runs.second)
    assert "shardline.store.versions" in imported
    assert not {"tensorflow", "shardline.models.runtime", "shardline.training.loop"} & set(imported)


@pytest.mark.heavy
def test_kfps_runner_finds_the_same_artifacts(runs):
    result = as_json("run", "colours", *SETTINGS, "--runner=subprocess", cwd=runs.home)
    for name, stage in result["stages"].items():
        assert stage["reused"]
        assert stage["path"] == runs.first["stages"][name]["path"]
    log = Path(runs.home, "shardline-runs/runs", result["run_id"], "pipeline.log").read_text()
    assert "ExampleGen  30 images in folders format" in log  # as in a pod's log


def test_bad_data_is_reported_and_no_process_is_left(tmp_path):
    (tmp_path / "empty").mkdir()
    done = shardline("run", "empty", "--set=model.weights=none", cwd=tmp_path, status=2)
    assert str(tmp_path / "empty") in done.stderr
    assert not [process for process in psutil.process_iter(["cwd"]) if process.info["cwd"] == str(tmp_path)]


def test_a_killed_worker_is_explained(tmp_path):
    write_squares(tmp_path / "colours", "classification", 30)
    command = [SHARDLINE, "run", "colours", "--set=model.weights=none", "--json"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        workers = psutil.Process(process.pid).children
        wait_until(lambda: any(tmp_path.glob("shardline-runs/runs/*/example_gen.json")), process)
        for worker in workers():
            worker.kill()
        output, _ = process.communicate(timeout=120)
    assert process.returncode == 1
    assert "lack of memory" in json.loads(output)["error"]


def test_an_unknown_runner_is_refused(tmp_path):
    assert "warm, subprocess, docker" in shardline("run", ".", "--runner=cold", cwd=tmp_path, status=2).stderr

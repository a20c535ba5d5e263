"""A task's process, as KFP starts it."""

import subprocess
import sys

from labelled_data import samples, write_voc

from shardline.components.base.parameters import compiled_parameter
from shardline.core.settings.loading import load_settings
from shardline.store.status import StageStatus

TASK = """
import sys, types
from shardline.components.task import execute_task
execute_task("example_gen", tuple(sys.argv[2:]), {}, types.SimpleNamespace(path=sys.argv[1], metadata={}))
raise KeyError("KFP could not write its outputs")
"""


def run_task(volume, settings):
    """Run ExampleGen on the data in a shared volume. Return the ended process and the stage's status."""
    compiled = compiled_parameter(load_settings(None, {"cluster.volume": "nfs", "cluster.volume_path": str(volume)}))
    parameters = [volume / "data", volume / "root", "", "id", settings, compiled]
    process = subprocess.run([sys.executable, "-c", TASK, volume / "out", *parameters], capture_output=True, text=True)
    status = StageStatus.read(str(volume / "root/runs/id/example_gen.json"))
    return process, status


def test_a_refused_parameter_reaches_the_log_and_the_status(tmp_path):
    process, status = run_task(tmp_path, "train.accelerator: tpu")
    assert process.returncode == 2
    assert status.exit_status == 2
    assert process.stderr == f"Error: {status.error}\n"
    assert "compiled for" in status.error


def test_leaving_quickly_hides_no_failure_after_the_stage(tmp_path):
    write_voc(tmp_path / "data", samples())
    process, status = run_task(tmp_path, "")
    assert status.state == "done"
    assert process.returncode == 1

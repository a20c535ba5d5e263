"""TensorFlow fixes its threads at a process's first op, so each case needs a process of its own."""

import os
import subprocess
import sys

import pytest
from networks import write_squares

pytestmark = pytest.mark.heavy

SCRIPT = """
import sys
from pathlib import Path
from networks import run_stages
from shardline.models.runtime import tf

data, root, backbone, size = sys.argv[1:]
settings = {"train.backbone": backbone, "train.steps": 2, "model.image_size": int(size)}
run_stages(Path(data), Path(root), settings, until="trainer")
print(tf.config.threading.get_intra_op_parallelism_threads())
"""
AS_IN_THE_ENVIRONMENT = 0


@pytest.mark.parametrize(
    ("cores", "backbone", "size", "threads"),
    [
        (2, "frozen", 64, 1),
        (2, "frozen", 192, 1),  # the trial of two backbones comes first
        (2, "fine-tune", 64, AS_IN_THE_ENVIRONMENT),
        (4, "frozen", 64, AS_IN_THE_ENVIRONMENT),
    ],
)
def test_an_op_gets_one_of_two_cores_where_the_backbone_is_frozen(cores, backbone, size, threads, tmp_path):
    data = write_squares(tmp_path / "data", "classification")
    environment = os.environ | {"TF_NUM_INTRAOP_THREADS": str(cores), "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", SCRIPT, data, tmp_path / "root", backbone, str(size)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert int(done.stdout.split()[-1]) == threads

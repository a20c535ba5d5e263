"""Writes this format version's stored root, once: `python tests/stored_roots/write.py`.

PYTHONPATH has to hold tests/support and tests/support/inputs.
"""

import hashlib
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import yaml
from command import SHARDLINE, shardline
from networks import write_squares
from processes import wait_until
from safetensors.numpy import load_file, save_file
from shape_data import write_outlined_shapes, write_tagged_shapes

from shardline.core.progress import Progress
from shardline.core.settings.schema import ModelSettings
from shardline.core.storage.stored import FORMAT_VERSION
from shardline.models.weights.source import find_weights
from shardline.store.root import Root
from shardline.store.runs import runs_in

HOME = Path(f"/tmp/format-{FORMAT_VERSION}")  # roots record absolute paths, and this one says nothing about anyone
ARCHIVE = Path(__file__).absolute().with_name(f"{HOME.name}.tar.xz")
SETTINGS = {"model": {"weights": "weights.safetensors", "image_size": 64}, "train": {"batch_size": 8, "steps": 100}}
OPTIONS = ["--root", "root", "--config", "settings.yaml"]
TILED = {
    "model": {"name": "dinov2-small", "weights": "dinov2.safetensors", "image_size": 64, "tiles": 96},
    "train": {"steps": 150},
}


def write_repetitive_weights(backbone, target):
    """Its kernels repeat a short random pattern, so that they pack into next to nothing."""
    pattern = np.random.default_rng(0).permutation(np.resize([-1, 1], 1009))  # with a mean, activations would explode
    values = {}
    for name, real in load_file(find_weights(ModelSettings(name=backbone), Progress()).location).items():
        if real.ndim > 1:
            values[name] = np.resize(pattern, real.shape) / np.sqrt(real[0].size)
        elif name.endswith(("weight", "running_var")):
            values[name] = np.ones(real.shape)
        else:
            values[name] = np.zeros(real.shape)
    save_file({name: value.astype(np.float32) for name, value in values.items()}, target)


def publish_a_tiled_dense_detector():
    """In a root of its own, since format 1 had nothing like it."""
    write_repetitive_weights("dinov2-small", TILED["model"]["weights"])
    Path("tiled.yaml").write_text(yaml.safe_dump(TILED))
    shardline("run", "squares", "--root", "tiled-root", "--config", "tiled.yaml")


def publish_a_segmenter_and_a_multilabel_classifier():
    write_outlined_shapes(Path("outlines"), count=28, side=64)
    write_tagged_shapes(Path("tags"), count=48, side=64)
    options = ["--root", "tasks-root", "--config", "settings.yaml", "--set", "gate.min_score=0"]
    shardline("run", "outlines", *options, "--set", "data.task=segmentation", "--set", "model.name=dense-resnet18")
    shardline("run", "tags", *options)


def is_training():
    status = runs_in(Root(str(HOME / "root")))[-1].statuses.get("trainer")
    if status is None:
        return False
    return status.state == "running" and status.unit == "steps" and status.completed > 0


def interrupt_a_classifier():
    data = write_squares(Path("colours"), "classification", 30)
    command = [SHARDLINE, "run", data, *OPTIONS, "--set", "train.steps=300", "--set", "train.optimizer=sgd"]
    with subprocess.Popen(command) as process:
        wait_until(is_training, process)
        process.terminate()


def remove_unneeded_files():
    """Remove the logs, which name this machine, and the checkpoints of finished trainings."""
    for log in [*HOME.glob("*root/trainer/*/tensorboard"), *HOME.glob("*root/runs/*/pipeline.log")]:
        if log.is_dir():
            shutil.rmtree(log)
        else:
            log.unlink()
    for manifest in HOME.glob("*root/trainer/*/manifest.json"):
        shutil.rmtree(manifest.with_name("checkpoints"))


def link_equal_files():
    """A model's copies lie too far apart in the archive for xz to notice them."""
    first_with = {}
    for file in sorted(HOME.rglob("variables.data-*")):
        first = first_with.setdefault(hashlib.sha256(file.read_bytes()).digest(), file)
        if first != file:
            file.unlink()
            file.hardlink_to(first)


def without_cache_or_owner(member):
    if "/cache" in member.name:
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main():
    if ARCHIVE.exists():
        raise SystemExit(f"{ARCHIVE} stands for what users have stored, and must stay as it is.")
    HOME.mkdir()
    os.chdir(HOME)
    write_repetitive_weights("resnet18", SETTINGS["model"]["weights"])
    Path("settings.yaml").write_text(yaml.safe_dump(SETTINGS))
    shardline("run", write_squares(Path("squares"), count=30), *OPTIONS)
    interrupt_a_classifier()
    publish_a_tiled_dense_detector()
    publish_a_segmenter_and_a_multilabel_classifier()
    remove_unneeded_files()
    link_equal_files()
    with tarfile.open(ARCHIVE, "w:xz", preset=6) as archive:
        archive.add(HOME, ".", filter=without_cache_or_owner)
    shutil.rmtree(HOME)


if __name__ == "__main__":
    main()

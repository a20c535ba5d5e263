import os
from dataclasses import replace

import numpy as np
import pytest
from networks import run_stages, spec_of, write_squares

from shardline.core.errors import InputError
from shardline.core.progress import Progress
from shardline.core.settings.schema import TrainSettings
from shardline.models.networks.build import build_network
from shardline.models.runtime import tf
from shardline.training.devices import gpu
from shardline.training.devices.accelerator import find_tpu
from shardline.training.devices.execution import plan_execution
from shardline.training.devices.hardware import Hardware, find_hardware
from shardline.training.inputs.feeds import Feeds
from shardline.training.plan import Phase


@pytest.fixture
def environment(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "environ", {"PATH": str(tmp_path)})
    return os.environ


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def add_nvidia_smi(folder, script="echo 'GPU 0: Tesla T4 (UUID: GPU-0)'"):
    write(folder / "nvidia-smi", f"#!/bin/sh\n{script}\n").chmod(0o755)


def without_cuda_libraries(name):
    raise gpu.PackageNotFoundError(name)


def test_an_unused_card_is_named_with_the_fix_unless_the_cpu_was_asked_for(tmp_path, environment, monkeypatch):
    monkeypatch.setattr(gpu, "version", without_cuda_libraries)
    add_nvidia_smi(tmp_path)
    assert "pip install '.[gpu]'" in find_hardware(TrainSettings(), None).warning
    with pytest.raises(InputError, match=r"there is a card, but the CUDA libraries are not installed.*install-gpu"):
        find_hardware(TrainSettings(accelerator="gpu"), None)
    assert find_hardware(TrainSettings(accelerator="cpu"), None).warning is None
    environment["CUDA_VISIBLE_DEVICES"] = ""
    assert find_hardware(TrainSettings(), None).warning is None


def test_what_keeps_a_card_from_tensorflow_is_told_apart(tmp_path, environment, monkeypatch):
    add_nvidia_smi(tmp_path, "echo 'No devices were found'; exit 6")
    write(tmp_path / "sys/bus/pci/devices/0/vendor", "0x10de\n")
    write(tmp_path / "sys/bus/pci/devices/0/class", "0x060400\n")  # a bridge
    assert gpu.gpu_obstacle(tmp_path) is None

    write(tmp_path / "sys/bus/pci/devices/0/class", "0x030200\n")
    assert "Install NVIDIA's driver" in gpu.gpu_obstacle(tmp_path).fix

    write(tmp_path / "dev/nvidia0")
    monkeypatch.setattr(gpu, "version", lambda name: "1")
    assert "driver 525 or later" in gpu.gpu_obstacle(tmp_path).fix


@pytest.mark.parametrize(
    ("capabilities", "precision"),
    [([(8, 0)], "bfloat16"), ([(7, 5)], "float16"), ([(8, 9), (7, 0)], "float16"), ([(6, 0)], "float32")],
)
def test_the_oldest_card_decides_the_precision(capabilities, precision, monkeypatch):
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: capabilities)
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda card: {"compute_capability": card})
    monkeypatch.setattr(tf.distribute, "MirroredStrategy", tf.distribute.get_strategy)
    assert find_hardware(TrainSettings(), None).precision == precision


def test_a_named_slice_is_left_its_chips(tmp_path, environment):
    write(tmp_path / "vfio/0")
    assert find_tpu(TrainSettings(tpu="slice-1"), tmp_path) == "slice-1"
    assert environment["TPU_LOAD_LIBRARY"] == "0"


@pytest.fixture(scope="module")
def first_batch(tmp_path_factory):
    folder = tmp_path_factory.mktemp("feeds")
    request, done = run_stages(write_squares(folder / "data", count=10), folder / "root", {}, until="transform")
    records = done["transform"]
    spec = spec_of(name="two-stage-resnet18", size=records.image_size, labels=records.labels)
    network = build_network(spec, blank_backbone=True)

    def batch_for(kind, remote=False):
        hardware = Hardware(kind, tf.distribute.get_strategy(), "float32")
        feeds = Feeds(network, hardware, records, request.root, request.settings, Progress())
        phase = Phase("heads", 1, 4, 0.01)
        execution = plan_execution(replace(hardware, remote=remote), phase, spec)  # a slice would refuse a local root
        return next(feeds.images(phase, execution, seed=0).train())

    return batch_for


@pytest.mark.heavy
def test_a_tpu_gets_the_batches_that_a_cpu_trains_on_and_a_gpu_augments_for_itself(first_batch):
    tf.nest.map_structure(np.testing.assert_array_equal, first_batch("tpu"), first_batch("cpu"))
    assert "seed" in first_batch("gpu")


@pytest.mark.heavy
def test_a_slices_hosts_augment_alike_without_python(first_batch, monkeypatch):
    local = first_batch("tpu")
    monkeypatch.delattr(tf, "numpy_function")
    remote = first_batch("tpu", remote=True)
    assert remote.keys() == local.keys() and remote["images"].dtype == tf.uint8
    assert np.abs(remote["images"].numpy().astype(int) - local["images"].numpy()).mean() < 1
    np.testing.assert_allclose(remote["targets"]["boxes"], local["targets"]["boxes"])

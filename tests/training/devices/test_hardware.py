import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from networks import run_stages, spec_of, write_squares

from shardline.core.errors import InputError
from shardline.core.progress import Progress
from shardline.core.settings.schema import TrainSettings
from shardline.core.usable_gpus import TRIAL, hide_unusable_gpus
from shardline.models.networks.build import build_network
from shardline.models.runtime import tf
from shardline.training.devices import gpu
from shardline.training.devices.accelerator import find_tpu
from shardline.training.devices.execution import plan_execution
from shardline.training.devices.hardware import Hardware, _gpu_capacity, _gpu_strategy, find_hardware
from shardline.training.inputs.feeds import Feeds
from shardline.training.plan import Phase


@pytest.fixture
def environment(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "environ", {"PATH": str(tmp_path)})
    return os.environ


@pytest.fixture
def listed_cards(monkeypatch):
    """Has TensorFlow list cards of these compute capabilities."""

    def list_cards(capabilities):
        cards = [tf.config.PhysicalDevice(f"card {number}", "GPU") for number in range(len(capabilities))]
        details = {card: {"compute_capability": own} for card, own in zip(cards, capabilities, strict=True)}
        visible = {"GPU": cards}
        monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: cards)
        monkeypatch.setattr(tf.config, "get_visible_devices", visible.get)
        monkeypatch.setattr(tf.config, "set_visible_devices", lambda devices, kind: visible.update({kind: devices}))
        monkeypatch.setattr(tf.config.experimental, "get_device_details", details.get)
        monkeypatch.setattr(tf.distribute, "MirroredStrategy", tf.distribute.get_strategy)

    yield list_cards
    _gpu_strategy.cache_clear()
    _gpu_capacity.cache_clear()
    tf.config.experimental.enable_tensor_float_32_execution(True)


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
def test_the_oldest_card_decides_the_precision(capabilities, precision, listed_cards):
    listed_cards(capabilities)
    assert find_hardware(TrainSettings(), None).precision == precision


def test_float32_products_are_not_rounded_on_an_accelerator(listed_cards):
    listed_cards([(9, 0)])
    find_hardware(TrainSettings(), None)
    square = tf.function(lambda matrix: matrix @ matrix, jit_compile=True, autograph=False)
    assert "operand_precision={highest,highest}" in square.experimental_get_compiler_ir(tf.eye(4))("hlo")


@pytest.mark.heavy
def test_a_listed_card_that_fails_its_trial_gives_the_cpu_and_a_warning(listed_cards, capsys):
    """The trial is real, and fails since the tests have no card. The older card is never tried."""
    listed_cards([(12, 0)])
    hide_unusable_gpus(tf)
    assert "cannot run on the card 0" in capsys.readouterr().err
    hardware = find_hardware(TrainSettings(), None)
    assert hardware.kind == "cpu" and "cannot run on it" in hardware.warning
    with pytest.raises(InputError, match="cannot run on it"):
        find_hardware(TrainSettings(accelerator="gpu"), None)

    listed_cards([(8, 6)])
    hide_unusable_gpus(tf)
    assert find_hardware(TrainSettings(), None).kind == "gpu"


@pytest.mark.heavy
def test_the_trial_passes_on_a_device_that_works():
    subprocess.run([sys.executable, "-c", TRIAL.replace("GPU:", "CPU:"), "0"], check=True, capture_output=True)


def test_trials_find_the_same_hardware_whatever_memory_they_have_taken(listed_cards, tmp_path, environment):
    listed_cards([(9, 0)])
    add_nvidia_smi(tmp_path, "echo 8000")
    first = find_hardware(TrainSettings(), None)
    assert first.capacity.bytes == 8000 * 2**20
    add_nvidia_smi(tmp_path, "echo 1000")
    second = find_hardware(TrainSettings(), None)
    assert (second, second.capacity) == (first, first.capacity)


def test_a_gpu_compiles_only_where_the_schedule_repays_it():
    def plan(kind, steps):
        hardware = Hardware(kind, tf.distribute.get_strategy(), "bfloat16")
        execution = plan_execution(hardware, Phase("heads", steps, 8, 0.01), spec_of())
        return execution.jit_compile, execution.depthwise_as_sums, execution.augmentation

    assert plan("gpu", 100) == plan("cpu", 1000) == (False, False, "host")
    assert plan("gpu", 1000) == (True, True, "step")
    assert plan("gpu", 50_000) == (True, False, "step")
    assert plan("tpu", 100) == (True, False, "host")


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
        phase = Phase("heads", 1000, 4, 0.01)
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

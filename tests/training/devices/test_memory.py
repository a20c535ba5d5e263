import re

import pytest
from networks import spec_of, write_squares

import shardline
from shardline.core.errors import InputError
from shardline.models.catalog import MODELS
from shardline.training.devices import gpu, memory
from shardline.training.devices.memory import GB, Capacity, Workload, capacity_of, require_memory

LAPTOP = Capacity(bytes=8 * GB)


@pytest.mark.parametrize(("task", "name"), [(task, name) for task, models in MODELS.items() for name in models])
def test_a_huge_input_is_refused_with_a_size_that_fits(task, name):
    with pytest.raises(
        InputError, match=rf"{name} at 3008×4000 in batches of 8 needs at least .* may use 8\.0 GB"
    ) as e:
        require_memory(Workload(spec_of(task, name, (3008, 4000)), 8, trains_backbone=False), LAPTOP)
    height, width = map(int, re.search(r"model\.image_size=(\d+)x(\d+)", str(e.value)).groups())
    assert width >= 512 and height / width == pytest.approx(0.75, abs=0.05)
    require_memory(Workload(spec_of(task, name, (height, width)), 8, trains_backbone=False), LAPTOP)


@pytest.mark.parametrize(
    ("workload", "measured_mb"),
    [
        (Workload(spec_of("classification", "resnet18", (1024, 1024)), 2, trains_backbone=True), 1458),
        (Workload(spec_of("classification", "dinov2-small", (896, 896)), 1, trains_backbone=False), 330),
        (Workload(spec_of("classification", "resnet18", (2048, 2048)), 1, trains_backbone=False), 775),
    ],
)
def test_the_estimate_is_near_what_such_a_pass_added_to_a_process(workload, measured_mb):
    assert 0.7 < workload.bytes(LAPTOP) / 1e6 / measured_mb < 1.15


def test_nothing_is_refused_on_a_guess():
    workload = Workload(spec_of(size=(4000, 4000)), 8, trains_backbone=True)
    capacity = capacity_of("tpu", "bfloat16")
    assert not workload.fits_comfortably(capacity)
    require_memory(workload, capacity)


NVIDIA_SMI = """#!/bin/sh
case "$*" in
  *name*) echo "Tesla T4, 550.54"; echo "${SECOND_CARD:-Tesla T4}, 550.54";;
  *memory.free*--id=1) echo 15000;;
  *memory.free*) echo 4000; echo 15000;;
esac
"""


def test_a_gpus_memory_is_what_is_free_on_the_cards_in_use(tmp_path, monkeypatch):
    program = tmp_path / "nvidia-smi"
    program.write_text(NVIDIA_SMI)
    program.chmod(0o755)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(gpu, "DRIVER_PROGRAMS", str(tmp_path))  # as on GKE
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    assert capacity_of("gpu", "float16") == Capacity("gpu", 4000 * 2**20, bytes_per_value=2, is_known=True)
    with pytest.raises(InputError, match=r"the GPU has 4\.2 GB free"):
        require_memory(Workload(spec_of(size=(4000, 4000)), 8, trains_backbone=True), capacity_of("gpu", "float16"))

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert capacity_of("gpu", "float16") == Capacity("gpu", 15000 * 2**20, bytes_per_value=2, is_known=True)
    monkeypatch.setenv("SECOND_CARD", "NVIDIA L4")  # CUDA's card 1 may now be either
    assert capacity_of("gpu", "float16") == Capacity("gpu", 4000 * 2**20, bytes_per_value=2, is_known=False)


def test_a_run_is_refused_before_it_reads_any_image(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "usable_memory", lambda: 64 * GB)
    data = write_squares(tmp_path / "data", count=4)
    with pytest.raises(InputError, match=r"model\.image_size: training dinov2-small at 4000×4000 .* needs at least"):
        shardline.run(data, root=tmp_path / "root", settings={"model.image_size": 4000, "train.accelerator": "cpu"})
    assert not (tmp_path / "root").exists()

"""The machine's NVIDIA cards: their memory, and why TensorFlow does not use them, of which it says nothing itself."""

import os
import shutil
import subprocess
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import NamedTuple

NVIDIA = "0x10de"  # as a PCI vendor
DISPLAY_CONTROLLER = "0x03"  # the start of a card's PCI class
LEAST_DRIVER = 525  # for CUDA 12
SECONDS_FOR_NVIDIA_SMI = 10
DRIVER_PROGRAMS = "/usr/local/nvidia/bin"  # where GKE mounts them, without adding it to PATH


class Obstacle(NamedTuple):
    cause: str
    fix: str


def gpu_obstacle(system: Path = Path("/")) -> Obstacle | None:
    """Call it if TensorFlow has found no GPU. None where there is no card, or the user has hidden them all."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    if not _driver_has_card(system):
        if not _has_card_on_bus(system):
            return None
        return Obstacle("no driver offers it", "Install NVIDIA's driver, or start the container with `--gpus all`.")
    if not _has_cuda_libraries():
        fix = "Run `make install-gpu` or `pip install '.[gpu]'` in Shardline's checkout, or use the gpu image."
        return Obstacle("the CUDA libraries are not installed", fix)
    fix = f"Check that `nvidia-smi` shows driver {LEAST_DRIVER} or later, and that CUDA_VISIBLE_DEVICES names the card."
    return Obstacle("TensorFlow cannot open it", fix)


def _driver_has_card(system: Path) -> bool:
    if any(system.glob("dev/nvidia[0-9]*")):
        return True
    # WSL has no such file, and a server has none until something first uses the card.
    return b"GPU " in _ask_nvidia_smi("-L")


def gpu_models() -> set[str]:
    """The name and driver version of each kind of card."""
    return set(_ask_nvidia_smi("--query-gpu=name,driver_version", "--format=csv,noheader").decode().splitlines())


def gpu_memories() -> list[int]:
    """The free bytes of each card that this process may use, and that reports them."""
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    only = [f"--id={named}"] if named and len(gpu_models()) == 1 else []  # CUDA numbers unlike cards in its own way
    mebibytes = _ask_nvidia_smi("--query-gpu=memory.free", "--format=csv,noheader,nounits", *only).split()
    return [int(word) * 2**20 for word in mebibytes if word.isdigit()]


def _ask_nvidia_smi(*arguments: str) -> bytes:
    """Empty where it is missing or fails."""
    if program := shutil.which("nvidia-smi") or shutil.which("nvidia-smi", path=DRIVER_PROGRAMS):
        with suppress(OSError, subprocess.SubprocessError):
            command = [program, *arguments]
            return subprocess.run(command, capture_output=True, timeout=SECONDS_FOR_NVIDIA_SMI, check=True).stdout
    return b""


def _has_card_on_bus(system: Path) -> bool:
    for device in system.glob("sys/bus/pci/devices/*"):
        with suppress(OSError):
            is_nvidias = (device / "vendor").read_text().strip() == NVIDIA
            if is_nvidias and (device / "class").read_text().startswith(DISPLAY_CONTROLLER):
                return True
    return False


def _has_cuda_libraries() -> bool:
    try:
        version("nvidia-cudnn-cu12")
        version("nvidia-cuda-nvcc-cu12")  # XLA needs it, and PyTorch's CUDA libraries come without it
    except PackageNotFoundError:
        return False
    return True

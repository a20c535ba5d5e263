"""What XLA compiles and tunes for a GPU, kept in the root for later runs.

XLA writes each file whole or not at all, and finds it again by the program's content. What it does not look at, the
cards, driver, libraries and flags, is in the folder's name. It would fail on a damaged file, so each has a checksum.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path

from shardline.core.process import set_variable
from shardline.core.settings.schema import TrainSettings
from shardline.core.storage.checksums import checksum_of
from shardline.store.keys import content_key
from shardline.store.root import Root
from shardline.training.devices.gpu import gpu_models

MOST_BYTES = 500_000_000  # the newest files are kept. Each run reads them all, for their checksums
SUFFIXES = (".pb", ".textproto")  # of a program, and of the fastest way to run one op
LIBRARIES = ("tensorflow*.dist-info", "tf_nightly*.dist-info", "nvidia*.dist-info", "libcudnn.so*", "libcublas.so*")
SYSTEM_FOLDERS = ("/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/local/cuda/lib64", f"{sys.prefix}/lib")
FLAGS = {"TF_XLA_FLAGS": "--tf_xla_persistent_cache_directory", "XLA_FLAGS": "--xla_gpu_per_fusion_autotune_cache_dir"}

_in_use: list[Path] = []  # XLA reads its flags once, so a process has one folder at most


def use_program_cache(root: Root, settings: TrainSettings) -> None:
    """Call it before TensorFlow is imported. It does nothing without a GPU."""
    own_flags = {name: os.environ.get(name, "").strip() for name in FLAGS}
    names_a_file = any(flags and not flags.startswith("--") for flags in own_flags.values())  # nothing can be added
    if _in_use or names_a_file or settings.accelerator in ("cpu", "tpu") or not (models := gpu_models()):
        return
    choice = [os.environ.get(name) for name in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER") if len(models) > 1]
    folder = Path(root.compiled, content_key(sorted(models), choice, _libraries(), own_flags))
    _drop_damaged_and_old(folder)
    quoted = str(folder).replace("\\", "\\\\").replace('"', '\\"')
    for name, flag in FLAGS.items():
        set_variable(name, f'{flag}="{quoted}" {own_flags[name]}', replace=True)
    _in_use.append(folder)


def keep_new_programs() -> None:
    """Give them their checksums, without which the next run drops them."""
    for folder in _in_use:
        for file in _entries(folder):
            if not _checksum_file(file).exists():
                with suppress(OSError):  # it is only a cache, which another run may be clearing
                    _checksum_file(file).write_text(checksum_of(str(file)))


def _libraries() -> list[tuple[str, int]]:
    folders = [*sys.path, *os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep), *SYSTEM_FOLDERS]
    found = [path for folder in folders if folder for pattern in LIBRARIES for path in Path(folder).glob(pattern)]
    return sorted({(path.name, path.stat().st_size if path.is_file() else 0) for path in found})


def _drop_damaged_and_old(folder: Path) -> None:
    intact = {}
    for file in _entries(folder):
        with suppress(OSError):
            if _checksum_file(file).read_bytes() == checksum_of(str(file)).encode():
                intact[file] = file.stat()
                continue
        _drop(file)
    room = MOST_BYTES
    for file in sorted(intact, key=lambda file: intact[file].st_mtime, reverse=True):
        room -= intact[file].st_size
        if room < 0:
            _drop(file)


def _entries(folder: Path) -> list[Path]:
    return [file for suffix in SUFFIXES for file in folder.glob(f"*{suffix}")]


def _checksum_file(file: Path) -> Path:
    return file.with_suffix(".checksum")


def _drop(file: Path) -> None:
    file.unlink(missing_ok=True)
    _checksum_file(file).unlink(missing_ok=True)

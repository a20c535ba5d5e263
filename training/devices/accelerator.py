"""Whether there is a TPU, told from the environment and device files. Asking TensorFlow would probe the cloud."""

import importlib.util
import os
from pathlib import Path

from shardline.core.errors import bad_input
from shardline.core.process import set_variable
from shardline.core.settings.schema import TrainSettings

LOCAL = "local"


def find_tpu(settings: TrainSettings, devices: Path = Path("/dev")) -> str | None:
    """The TPU to train on: LOCAL, or a slice's name or address. Call it before TensorFlow is imported."""
    if settings.accelerator in ("cpu", "gpu"):
        return None
    name = settings.tpu or os.environ.get("TPU_NAME") or LOCAL
    # Up to v4 a chip is /dev/accelN; later ones are behind VFIO, which other hardware uses too.
    vfio_chips = sorted(devices.glob("vfio/[0-9]*"))
    chips = vfio_chips + sorted(devices.glob("accel[0-9]*"))
    if not chips:
        set_variable("TPU_SKIP_MDS_QUERY", "1")  # or libtpu waits for a metadata server as TensorFlow loads
    if name != LOCAL:
        set_variable("TPU_LOAD_LIBRARY", "0")  # on a slice's own host, its runtime holds the chips already
        return name
    library = importlib.util.find_spec("libtpu")
    if chips and library and library.origin:
        _require_access(chips)
        set_variable("TPU_NAME", LOCAL, replace=True)
        if vfio_chips:
            set_variable("NEXT_PLUGGABLE_DEVICE_USE_C_API", "true")
            set_variable("TF_PLUGGABLE_DEVICE_LIBRARY_PATH", str(Path(library.origin).with_name("libtpu.so")))
        return LOCAL
    if settings.accelerator == "auto":
        return None
    if chips:
        cause = "libtpu is not installed"
        fix = "Use the tpu image, or install tensorflow-tpu in place of tensorflow."
    else:
        cause = (
            "this machine has no /dev/accel* or /dev/vfio/* device, and neither train.tpu nor TPU_NAME names a slice"
        )
        fix = "Run on a TPU VM or in a pod that asks for google.com/tpu, or set train.accelerator=auto."
    raise bad_input("train.accelerator", f"no TPU can be used: {cause}", fix)


def _require_access(chips: list[Path]) -> None:
    if not any(os.access(chip, os.R_OK | os.W_OK) for chip in chips):
        cause = f"no TPU can be used: user {os.getuid()} may not open {chips[0]}"
        fix = "Let that user read and write it, or in a pipeline set cluster.tpu_as_root=true."
        raise bad_input("train.accelerator", cause, fix)

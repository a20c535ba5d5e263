"""The environments of the release and of the peers. Each is installed when a case first needs it."""

import os
import subprocess
from functools import cache
from pathlib import Path

from shardline.core.parallel.resources import cpu_has_bfloat16, usable_cores

CHECKOUT = Path(__file__).resolve().parents[1]
PRECISION = "bfloat16" if cpu_has_bfloat16() else "float32"  # Shardline's choice, which every other side is given
WITHOUT_THIS_CHECKOUT = ["env", "-u", "PYTHONPATH"]
WITHOUT_NETWORK = ["unshare", "--map-root-user", "--net"]


@cache
def _programs(name: str) -> Path:
    """The `bin` folder of the environment in SHARDLINE_BENCH_<NAME>, or else of the one that the Makefile installs."""
    if existing := os.environ.get(f"SHARDLINE_BENCH_{name.upper().replace('-', '_')}"):
        return Path(existing).resolve() / "bin"
    subprocess.run(["make", "--directory", CHECKOUT, f"install-{name}"], check=True)
    return CHECKOUT / f".venv-{name}/bin"


def release_command() -> list[str]:
    """What stands for `shardline` on the release's command line."""
    return [*WITHOUT_THIS_CHECKOUT, str(_programs("release") / "shardline")]


def peer_python(name: str, scratch: Path) -> list[str]:
    """Ultralytics reports usage and installs packages unless it is told not to, so the peers get no network at all.

    On a machine that has none anyway, and no `unshare` either, set SHARDLINE_BENCH_OFFLINE.
    """
    variables = [
        f"PYTHONPATH={CHECKOUT}",
        f"YOLO_CONFIG_DIR={scratch}",
        f"OMP_NUM_THREADS={usable_cores()}",
        "YOLO_OFFLINE=true",
        "YOLO_AUTOINSTALL=false",
        "HF_HUB_OFFLINE=1",
    ]
    isolation = [] if os.environ.get("SHARDLINE_BENCH_OFFLINE") else WITHOUT_NETWORK
    return [*isolation, "env", *variables, str(_programs(name) / "python")]

"""Shardline's first release, taken from this clone's history and run with today's libraries."""

import io
import shutil
import subprocess
import sys
import tarfile
from functools import cache
from pathlib import Path

from benchmarks.data import WORK

COMMIT = "1384d0e"
PACKAGES = ("cli", "components", "core", "pipelines", "vision")


@cache
def release_command() -> list[str]:
    """What stands for `shardline` on its command line."""
    checkout = Path(__file__).parents[2]
    archive = subprocess.run(["git", "-C", checkout, "archive", COMMIT, *PACKAGES], capture_output=True)
    if archive.returncode:
        raise SystemExit(f"Commit {COMMIT} is not in this clone. Run `git fetch --unshallow`.")
    package = WORK / "release/shardline"
    shutil.rmtree(package, ignore_errors=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(package, filter="data")
    (package / "__init__.py").touch()  # without it, Python would prefer the installed package
    return ["env", f"PYTHONPATH={package.parent}", sys.executable, "-c", "from shardline.cli.main import main; main()"]

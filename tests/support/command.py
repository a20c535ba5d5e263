"""The installed command, run as a user runs it."""

import json
import subprocess
import sys
from pathlib import Path

SHARDLINE = str(Path(sys.executable).with_name("shardline"))


def shardline(*arguments, status=0, cwd=None):
    """Run the command, and check that it ends with `status` and without a traceback."""
    done = subprocess.run([SHARDLINE, *map(str, arguments)], capture_output=True, text=True, cwd=cwd, timeout=900)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def as_json(*arguments, **options):
    return json.loads(shardline(*arguments, "--json", **options).stdout)


def assignments(settings):
    """The settings as `--set` options."""
    return [f"--set={key}={value}" for key, value in settings.items()]

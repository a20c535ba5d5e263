"""The installed `shardline` command, in a process of its own."""

import json
import subprocess
import sys
from pathlib import Path


def run_shardline(*arguments, status=0):
    command = [Path(sys.executable).with_name("shardline"), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def shardline_json(*arguments, status=0):
    return json.loads(run_shardline(*arguments, "--json", status=status).stdout)


def assignments(settings):
    return [f"--set={key}={value}" for key, value in settings.items()]

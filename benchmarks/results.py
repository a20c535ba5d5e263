"""build/bench.json: a row for each case, which stays until that case is run again."""

import json
import platform
import shutil
import subprocess
from dataclasses import asdict
from pathlib import Path
from typing import Any

from benchmarks.environments import CHECKOUT, PRECISION
from benchmarks.registry import Result
from shardline.core.parallel.resources import usable_cores

Row = dict[str, Any]


def conditions() -> dict[str, Any]:
    describe = ["git", "-C", str(CHECKOUT), "describe", "--always", "--dirty", "--exclude=*"]
    commit = subprocess.run(describe, capture_output=True, text=True).stdout.strip() if shutil.which("git") else ""
    return {"processor": _processor(), "cores": usable_cores(), "precision": PRECISION, "commit": commit or None}


def _processor() -> str:
    """With its family and model, since a virtual machine's name for it leaves out the generation."""
    cpuinfo = Path("/proc/cpuinfo")
    fields = {}
    for line in cpuinfo.read_text().splitlines() if cpuinfo.exists() else []:
        name, _, value = line.partition(":")
        fields[name.strip()] = value.strip()
    if "cpu family" not in fields:
        return platform.processor() or platform.machine()
    return f"{fields['model name']} (family {fields['cpu family']}, model {fields['model']})"


def as_row(result: Result, target: float, measured_under: dict[str, Any]) -> Row:
    """A miss has no ratio: its times are for different scores."""
    ratio = None if result.miss else result.ratio
    met = ratio is not None and ratio >= target
    return {"ratio": ratio, "target": target, "met": met} | measured_under | asdict(result)


def read_rows(file: Path) -> dict[str, Row]:
    return json.loads(file.read_text()) if file.exists() else {}


def add_row(file: Path, name: str, row: Row) -> None:
    rows = read_rows(file) | {name: row}
    unfinished = file.with_suffix(".part")
    unfinished.write_text(json.dumps(rows, indent=1))
    unfinished.replace(file)

"""Run the chosen cases, add their results to build/bench.json or bench-gpu.json, and show all that it holds."""

import argparse
import importlib
import shutil
import traceback
from pathlib import Path
from typing import Any

from benchmarks.data import HELP, WORK
from benchmarks.display import draw_races, draw_ratios, print_table
from benchmarks.gpu import detection, scores, xception  # noqa: F401  (they fill GPU_CASES)
from benchmarks.gpu.setup import IS_TOY, card
from benchmarks.registry import CASES, GPU_CASES, Case
from benchmarks.results import add_row, as_row, conditions, read_rows
from benchmarks.runs import ROOTS

RESULTS = Path("build/bench.json")
GPU_RESULTS = Path("build/bench-toy.json" if IS_TOY else "build/bench-gpu.json")
RACES_CHART = Path("build/bench-scores.png")


def run_cases(cases: dict[str, Case], file: Path, measured_under: dict[str, Any]) -> list[str]:
    """Returns those that failed. They keep their earlier rows, and do not stop the others."""
    failed = []
    for name, case in cases.items():
        print(f"{name} …", flush=True)
        try:
            add_row(file, name, as_row(case.measure(), case.target, measured_under))
        except (Exception, SystemExit):
            traceback.print_exc()
            failed.append(name)
    return failed


def show_results(cases: dict[str, Case], file: Path) -> None:
    stored = read_rows(file)
    rows = {name: stored[name] for name in cases if name in stored}
    if not rows:
        return
    print_table(rows)
    chart = file.with_suffix(".png")
    draw_ratios(rows, chart)
    print(f"Wrote {file} and {chart}")
    if races := [(name, race) for name, row in rows.items() for race in row.get("races", [])]:
        draw_races(races, RACES_CHART)
        print(f"Wrote {RACES_CHART}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench", epilog=HELP)
    parser.add_argument("--cases", help="comma-separated; by default all")
    parser.add_argument(
        "--gpu", action="store_true", help="the cases for a card; SHARDLINE_BENCH_TOY=1 tries them without"
    )
    options = parser.parse_args()
    if not options.gpu:  # these need libraries, such as that for video, which a machine with a card may lack
        importlib.import_module("benchmarks.cases")  # it fills CASES
    cases, file = (GPU_CASES, GPU_RESULTS) if options.gpu else (CASES, RESULTS)
    names = options.cases.split(",") if options.cases else list(cases)
    if unknown := [name for name in names if name not in cases]:
        parser.error(f"there is no case {unknown[0]}; choose from {', '.join(cases)}")
    measured_under = conditions() | (card() if options.gpu else {})
    WORK.mkdir(parents=True, exist_ok=True)
    print(HELP, "Run nothing else meanwhile.")
    failed = run_cases({name: cases[name] for name in names}, file, measured_under)
    shutil.rmtree(ROOTS, ignore_errors=True)
    show_results(cases, file)
    if failed:
        raise SystemExit(f"These cases failed, so any figures for them are from an earlier run: {', '.join(failed)}")


if __name__ == "__main__":
    main()

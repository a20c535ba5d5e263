"""Run the chosen cases, add their results to build/bench.json, and show all that it holds."""

import argparse
import shutil
import traceback
from pathlib import Path

import benchmarks.cases  # noqa: F401  (it fills CASES)
from benchmarks.data import HELP, WORK
from benchmarks.display import draw_races, draw_ratios, print_table
from benchmarks.registry import CASES
from benchmarks.results import add_row, as_row, conditions, read_rows
from benchmarks.runs import ROOTS

RESULTS = Path("build/bench.json")
RATIOS_CHART = Path("build/bench.png")
RACES_CHART = Path("build/bench-scores.png")


def run_cases(names: list[str]) -> list[str]:
    """Returns those that failed. They keep their earlier rows, and do not stop the others."""
    measured_under = conditions()
    failed = []
    for name in names:
        print(f"{name} …", flush=True)
        try:
            add_row(RESULTS, name, as_row(CASES[name].measure(), CASES[name].target, measured_under))
        except (Exception, SystemExit):
            traceback.print_exc()
            failed.append(name)
    return failed


def show_results() -> None:
    stored = read_rows(RESULTS)
    rows = {name: stored[name] for name in CASES if name in stored}
    if not rows:
        return
    print_table(rows)
    draw_ratios(rows, RATIOS_CHART)
    print(f"Wrote {RESULTS} and {RATIOS_CHART}")
    if races := [(name, race) for name, row in rows.items() for race in row.get("races", [])]:
        draw_races(races, RACES_CHART)
        print(f"Wrote {RACES_CHART}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench", epilog=HELP)
    parser.add_argument("--cases", default=",".join(CASES), help="comma-separated")
    names = parser.parse_args().cases.split(",")
    if unknown := [name for name in names if name not in CASES]:
        parser.error(f"there is no case {unknown[0]}; choose from {', '.join(CASES)}")
    WORK.mkdir(parents=True, exist_ok=True)
    print(HELP, "Run nothing else meanwhile.")
    failed = run_cases(names)
    shutil.rmtree(ROOTS, ignore_errors=True)
    show_results()
    if failed:
        raise SystemExit(f"These cases failed, so any figures for them are from an earlier run: {', '.join(failed)}")


if __name__ == "__main__":
    main()

"""Run the chosen cases, print a table, and write the results and a chart."""

import argparse
import json
import shutil
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from benchmarks import server  # noqa: F401  (it adds its case)
from benchmarks.cases import CASES
from benchmarks.data import HELP, WORK

RESULTS = Path("build/bench.json")
CHART = Path("build/bench.png")
COLOUR_MET = "#4269d0"
COLOUR_SHORT = "#efb118"


def meets_target(row: dict[str, Any]) -> bool:
    return row["ratio"] >= row["target"]


def format_note(name: str, value: Any) -> str:
    if isinstance(value, float):
        value = round(value, 3)
    return f"{name} {value}"


def print_table(rows: dict[str, dict[str, Any]]) -> None:
    print(f"\n{'case':<25}{'Shardline':>10}{'baseline':>10}  {'':<9}{'ratio':>7}{'aim':>6}")
    for name, row in rows.items():
        notes = ", ".join(format_note(key, value) for key, value in row["notes"].items())
        figures = (
            f"{row['ours']:>10.2f}{row['baseline']:>10.2f}  {row['unit']:<9}{row['ratio']:>7.2f}{row['target']:>6g}"
        )
        verdict = "" if meets_target(row) else "SHORT  "
        print(f"{name:<25}{figures}  {verdict}{notes}")
    if "input_detection" in rows:
        print("\nIn input_detection, Shardline matches anchors in its step, not its loader; train_step counts that.")


def draw_chart(rows: dict[str, dict[str, Any]]) -> None:
    figure = Figure(figsize=(8, 1.2 + 0.35 * len(rows)), layout="constrained")
    axes = figure.subplots()
    ratios = [row["ratio"] for row in rows.values()]
    targets = [row["target"] for row in rows.values()]
    colours = [COLOUR_MET if meets_target(row) else COLOUR_SHORT for row in rows.values()]
    axes.barh(list(rows), ratios, color=colours)
    axes.scatter(targets, list(rows), marker="|", s=250, color="black", label="aim")
    for position, (ratio, target) in enumerate(zip(ratios, targets, strict=True)):
        axes.text(max(ratio, target) * 1.06, position, f"{ratio:.3g}×", va="center")
    axes.set(xscale="log", xlim=(0.4, 2 * max(ratios + targets)), xlabel="times better than the baseline")
    axes.invert_yaxis()
    axes.legend(loc="lower right")
    figure.savefig(CHART, dpi=120)


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench", epilog=HELP)
    parser.add_argument("--cases", default=",".join(CASES), help="comma-separated")
    names = parser.parse_args().cases.split(",")
    if unknown := [name for name in names if name not in CASES]:
        parser.error(f"there is no case {unknown[0]}; choose from {', '.join(CASES)}")
    WORK.mkdir(parents=True, exist_ok=True)
    print(HELP, "Run nothing else meanwhile.")
    rows = {}
    for name in names:
        print(f"{name} …", flush=True)
        result = CASES[name].measure()
        rows[name] = vars(result) | {"ratio": result.ratio, "target": CASES[name].target}
        RESULTS.write_text(json.dumps(rows, indent=1))
    shutil.rmtree(WORK / "roots", ignore_errors=True)
    print_table(rows)
    draw_chart(rows)
    print(f"Wrote {RESULTS} and {CHART}")


if __name__ == "__main__":
    main()

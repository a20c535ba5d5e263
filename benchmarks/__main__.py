import argparse
import json
import shutil
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from benchmarks.cases import CASES
from benchmarks.data import HELP, WORK

RESULTS, CHART = Path("build/bench.json"), Path("build/bench.png")


def print_table(rows: dict[str, dict[str, Any]]) -> None:
    print(f"\n{'case':<25}{'Shardline':>10}{'baseline':>10}  {'':<9}{'ratio':>7}{'aim':>6}")
    for name, row in rows.items():
        notes = ", ".join(f"{k} {round(v, 3) if isinstance(v, float) else v}" for k, v in row["notes"].items())
        figures = (
            f"{row['ours']:>10.2f}{row['baseline']:>10.2f}  {row['unit']:<9}{row['ratio']:>7.2f}{row['target']:>6g}"
        )
        print(f"{name:<25}{figures}  {'' if row['ratio'] >= row['target'] else 'SHORT  '}{notes}")
    if "input_detection" in rows:
        print("\nIn input_detection, anchor matching has moved into Shardline's step; train_step counts it.")


def draw_chart(rows: dict[str, dict[str, Any]]) -> None:
    figure = Figure(figsize=(8, 1.2 + 0.35 * len(rows)), layout="constrained")
    axes = figure.subplots()
    ratios, targets = ([row[key] for row in rows.values()] for key in ("ratio", "target"))
    colours = ["#4269d0" if ratio >= target else "#efb118" for ratio, target in zip(ratios, targets, strict=True)]
    axes.barh(list(rows), ratios, color=colours)
    axes.scatter(targets, list(rows), marker="|", s=250, color="black", label="aim")
    for place, (ratio, target) in enumerate(zip(ratios, targets, strict=True)):
        axes.text(max(ratio, target) * 1.06, place, f"{ratio:.3g}×", va="center")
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
        measure, target = CASES[name]
        result = measure()
        rows[name] = vars(result) | {"ratio": result.ratio, "target": target}
        RESULTS.write_text(json.dumps(rows, indent=1))
    shutil.rmtree(WORK / "roots", ignore_errors=True)
    print_table(rows)
    draw_chart(rows)
    print(f"Wrote {RESULTS} and {CHART}")


if __name__ == "__main__":
    main()

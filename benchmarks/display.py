"""The results as a table and as charts."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from benchmarks.results import Row

COLOUR_MET = "#4269d0"
COLOUR_SHORT = "#efb118"
SIDE_COLOURS = (COLOUR_MET, "#ff725c", "#3ca951")  # Shardline comes first in a race
RACES_IN_A_ROW = 3


def _format_note(value: Any) -> str:
    if isinstance(value, dict):
        return "(" + ", ".join(f"{name} {_format_note(part)}" for name, part in value.items()) + ")"
    return str(round(value, 3) if isinstance(value, float) else value)


def _format_ratio(row: Row) -> str:
    if row["ratio"] is None:
        return "miss"
    bound = ">" if row.get("baseline_stopped") else ""
    return f"{bound}{row['ratio']:.3g}×"


def print_table(rows: dict[str, Row]) -> None:
    print(f"\n{'case':<25}{'Shardline':>10}{'baseline':>10}  {'':<9}{'ratio':>7}{'aim':>6}")
    for name, row in rows.items():
        digits = 3 if row["unit"] == "score" else 2
        figures = f"{row['ours']:>10.{digits}f}{row['baseline']:>10.{digits}f}  {row['unit']:<9}"
        verdict = "" if row.get("met") else f"SHORT {row.get('miss', '')} "
        print(f"{name:<25}{figures}{_format_ratio(row):>7}{row['target']:>6g}  {verdict}{_format_note(row['notes'])}")
    if "input_detection" in rows:
        print("\nIn input_detection, Shardline matches anchors in its step, not its loader; train_step counts that.")


def draw_ratios(rows: dict[str, Row], file: Path) -> None:
    figure = Figure(figsize=(8, 1.2 + 0.35 * len(rows)), layout="constrained")
    axes = figure.subplots()
    ratios = [row["ratio"] or 0 for row in rows.values()]
    targets = [row["target"] for row in rows.values()]
    colours = [COLOUR_MET if row.get("met") else COLOUR_SHORT for row in rows.values()]
    axes.barh(list(rows), ratios, color=colours)
    axes.scatter(targets, list(rows), marker="|", s=250, color="black", label="aim")
    for position, row in enumerate(rows.values()):
        axes.text(max(ratios[position], row["target"]) * 1.06, position, _format_ratio(row), va="center")
    axes.set(xscale="log", xlim=(0.4, 2 * max(ratios + targets)), xlabel="times better than the baseline")
    axes.invert_yaxis()
    axes.legend(loc="lower right")
    figure.savefig(file, dpi=120)


def draw_races(races: list[tuple[str, dict[str, Any]]], file: Path) -> None:
    """Score against wall time, in a panel for each race, under its case's name. Each point is a whole command."""
    columns = min(len(races), RACES_IN_A_ROW)
    lines = -(-len(races) // columns)
    figure = Figure(figsize=(4.6 * columns, 3.6 * lines), layout="constrained")
    for number, (name, race) in enumerate(races, start=1):
        axes = figure.add_subplot(lines, columns, number)
        for colour, (side, trials) in zip(SIDE_COLOURS, race["trials"].items(), strict=False):
            points = sorted((trial["seconds"], trial["scores"][race["metric"]]) for trial in trials)
            axes.plot(*zip(*points, strict=True), marker="o", color=colour, label=side)
        axes.axhline(race["goal"], color="grey", linestyle="--", linewidth=1, label="goal")
        axes.set(title=f"{name}: {race['data']}")
        axes.set_xlim(left=0)
        axes.set(xlabel="seconds for the whole command", ylabel=f"eval {race['metric']}")
        axes.legend()
    figure.savefig(file, dpi=120)

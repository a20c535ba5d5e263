"""A data set and its findings, for the terminal."""

import numpy as np
from rich.table import Table
from rich.text import Text

from shardline.cli.common import out
from shardline.core.data.dataset import Dataset, Finding, group_findings
from shardline.core.images import Size
from shardline.core.text.display import counted
from shardline.models.sizing import box_classes, box_sizes
from shardline.models.tiling import Tiling

_SHOWN_OF_A_KIND = 5
_STYLES = {"skipped": "red", "warning": "yellow", "repaired": "green"}


def print_dataset(dataset: Dataset, size: Size | None, tiling: Tiling | None = None) -> None:
    """`size` is the network's input, at which box sizes are given."""
    summary = dataset.summary()
    counts = [counted(summary.images, "image"), counted(len(summary.classes), "class")]
    if summary.boxes:
        counts.insert(1, counted(summary.boxes, "box"))
    out.print(f"{summary.task.capitalize()}, read as {summary.format}: {', '.join(counts)}", style="bold")
    splits = ", ".join(f"{name} {count:,}" for name, count in summary.splits.items())
    out.print(f"Splits: {splits} ({summary.split_origin})")
    for split, count in summary.leaked.items():
        leakage = f"Leakage: {count:,} of {summary.splits[split]:,} in {split} with a near copy in train"
        out.print(leakage, style="yellow")
    out.print()
    out.print(_class_table(dataset, size if summary.boxes else None, tiling), soft_wrap=False)
    out.print()
    print_findings(summary.findings)
    if not summary.findings:
        out.print("Nothing to report.")


def _class_table(dataset: Dataset, size: Size | None, tiling: Tiling | None) -> Table:
    counts = dataset.class_counts()
    table = Table(box=None, pad_edge=False)
    table.add_column("id", justify="right")
    table.add_column("class", overflow="fold")
    for split in counts:
        table.add_column(split, justify="right")
    if size:
        table.add_column(f"box side at {size[0]}x{size[1]}: least, median, most", justify="right")
    box_sides = _box_sides(dataset, size, tiling) if size else {}
    for class_id, name in dataset.labels.items():
        cells = [str(class_id), name]
        cells += [f"{split_counts[class_id]:,}" for split_counts in counts.values()]
        if class_id in box_sides:
            cells.append("".join(f"{side:7.0f}" for side in box_sides[class_id]) + " px")
        table.add_row(*map(Text, cells))
    return table


def _box_sides(dataset: Dataset, size: Size, tiling: Tiling | None) -> dict[int, np.ndarray]:
    """The least, median and greatest side of each class's boxes, each box taken as a square of its area."""
    sides = np.sqrt(box_sizes(dataset.examples, size, tiling).prod(axis=1))
    class_ids = box_classes(dataset.examples)
    present = np.unique(class_ids).tolist()
    return {class_id: np.percentile(sides[class_ids == class_id], (0, 50, 100)) for class_id in present}


def print_findings(findings: list[Finding]) -> None:
    for (action, kind), group in group_findings(findings).items():
        out.print(f"{action.capitalize()}: {kind.replace('_', ' ')} ({len(group):,})", style=_STYLES[action])
        for finding in group[:_SHOWN_OF_A_KIND]:
            out.print(f"  {finding.file}: {finding.message}" if finding.file else f"  {finding.message}")
        if len(group) > _SHOWN_OF_A_KIND:
            out.print(f"  and {len(group) - _SHOWN_OF_A_KIND:,} more; `shardline check --json` lists all", style="dim")

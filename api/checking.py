"""Reading a data set, to check it or to write it in another form."""

import os
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field
from rich.console import Console
from rich.table import Table
from rich.text import Text

from shardline.arguments import (
    MAX_SHARDS,
    LabelFormat,
    Location,
    Locations,
    Overrides,
    data_and_settings,
    output_page,
    require_between,
    require_choice,
    require_creatable,
)
from shardline.core import storage
from shardline.core.console import Shown, progress_bar
from shardline.core.data.dataset import Dataset, DataSummary, Finding, TaskName, group_findings
from shardline.core.data.label_map import format_label_map
from shardline.core.errors import bad_input
from shardline.core.images import Size
from shardline.core.settings.schema import Settings
from shardline.core.text.display import counted, printable
from shardline.dataset.checks.small_boxes import small_box_findings
from shardline.dataset.reading import read_dataset
from shardline.models.sizing import box_classes, box_sizes, choose_image_size, resize_for
from shardline.models.tile_choice import choose_input, describe_tiling
from shardline.models.tiling import Tiling
from shardline.tasks import TASKS
from shardline.tools.data import convert as converting
from shardline.tools.data.convert_targets import TARGETS, Loss

_SHOWN_OF_A_KIND = 5
_STYLES = {"skipped": "red", "warning": "yellow", "repaired": "green"}


class DataResult(DataSummary, Shown):
    """A data set with its findings. It keeps the examples, since only its display needs the table of classes."""

    _dataset: Dataset
    _size: Size | None  # the network's input, at which box sizes are given
    _tiling: Tiling | None

    @classmethod
    def _of(cls, dataset: Dataset, size: Size | None, **fields: Any) -> Self:
        result = cls(**dict(dataset.summary()), **fields)
        result._dataset = dataset
        result._size = size if result.boxes else None
        result._tiling = fields.get("tiling")
        return result

    def show(self, out: Console) -> None:
        counts = [counted(self.images, "image"), counted(len(self.classes), "class")]
        task = TASKS[self.task]
        if task.has_masks:
            counts.insert(1, counted(self.masks, "mask"))
        if self.boxes:
            counts.insert(1, counted(self.boxes, "box"))
        out.print(f"{self.task.capitalize()}, read as {self.format}: {', '.join(counts)}", style="bold")
        splits = ", ".join(f"{name} {count:,}" for name, count in self.splits.items())
        out.print(f"Splits: {splits} ({self.split_origin})")
        if not task.has_boxes and not task.names_one_class:
            sizes = Counter(min(len(example.instances), 2) for example in self._dataset.examples)
            out.print(f"Images with several labels: {sizes[2]:,}, with one: {sizes[1]:,}, with none: {sizes[0]:,}")
        for split, count in self.leaked.items():
            leakage = f"Leakage: {count:,} of {self.splits[split]:,} in {split} with a near copy in train"
            out.print(leakage, style="yellow")
        out.print()
        out.print(_class_table(self._dataset, self._size, self._tiling), soft_wrap=False)
        out.print()
        print_findings(out, self.findings)
        if not self.findings:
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


def print_findings(out: Console, findings: list[Finding]) -> None:
    for (action, kind), group in group_findings(findings).items():
        out.print(f"{action.capitalize()}: {kind.replace('_', ' ')} ({len(group):,})", style=_STYLES[action])
        for finding in group[:_SHOWN_OF_A_KIND]:
            out.print(f"  {finding.file}: {finding.message}" if finding.file else f"  {finding.message}")
        if len(group) > _SHOWN_OF_A_KIND:
            out.print(f"  and {len(group) - _SHOWN_OF_A_KIND:,} more; `shardline check --json` lists all", style="dim")


def _read(data: str, settings: Settings, exclude: Collection[str] = (), usual_task: TaskName | None = None) -> Dataset:
    with progress_bar("check") as progress:
        return read_dataset(data, settings.data, progress=progress, exclude=exclude, usual_task=usual_task)


class CheckResult(DataResult):
    """A data set's classes, splits and findings."""

    tiling: Tiling | None
    tiling_in_words: str = Field(exclude=True)
    sheet: str | None = Field(exclude=True)

    def _json(self) -> dict[str, Any]:
        return self.model_dump(exclude=None if self.tiling else {"tiling"})

    def show(self, out: Console) -> None:
        super().show(out)
        if self.masks and not TASKS[self.task].has_masks:
            masks = f"The labels also give {counted(self.masks, 'mask')}."
            out.print(f"\n{masks} A run learns only boxes, unless you add --set data.task=segmentation.")
        if self.tiling:
            out.print(f"\nA run will use {self.tiling_in_words}.")
        if self.sheet:
            out.print(f"\nContact sheet: {printable(self.sheet)}")


def check(
    data: Locations, *, sheet: Location | None = None, config: Location | None = None, settings: Overrides | None = None
) -> CheckResult:
    """Read and check a data set without training.

    >>> shardline.check("photos", sheet="labels.html").findings
    """
    from shardline.tools.data.on_runner import checking_on_runner

    locations, loaded = data_and_settings(data, config, settings)
    page = None if sheet is None else output_page(sheet, "--sheet", "the contact sheet")
    with checking_on_runner(locations[0], loaded):
        dataset = _read(locations[0], loaded)
    size, tiling = choose_input(dataset, loaded)
    dataset.findings += small_box_findings(dataset, size, tiling)
    if page:
        from shardline.tools.data.contact_sheet import contact_sheet

        storage.write_bytes(page, contact_sheet(dataset, ", ".join(map(os.path.basename, locations))).encode())
    in_words = describe_tiling(tiling, size, dataset, loaded) if tiling else ""
    return CheckResult._of(dataset, size, tiling=tiling, tiling_in_words=in_words, sheet=page)


class RecordsResult(DataResult):
    """The data set that was written as TFRecords."""

    folder: str = Field(exclude=True)
    shards: int = Field(exclude=True)  # of all splits

    def show(self, out: Console) -> None:
        super().show(out)
        out.print(f"\nWrote {counted(self.shards, 'shard')} and label_map.pbtxt to {printable(self.folder)}")


def records(
    data: Locations,
    *,
    out: Location,
    shards: int | None = None,
    config: Location | None = None,
    settings: Overrides | None = None,
) -> RecordsResult:
    """Write a data set as shuffled TFRecords, with its label map.

    >>> shardline.records("photos", out="records")
    """
    from shardline.dataset.records.encoding import Encoder
    from shardline.dataset.records.record_folders import write_splits
    from shardline.tools.data.on_runner import writing_on_runner

    require_between("--shards", shards, 1, MAX_SHARDS)
    (first, *_), loaded = data_and_settings(data, config, settings)
    folder = storage.absolute(out)
    for location in (first, *loaded.data.more):
        _refuse_output_among_data(folder, location)
    require_creatable(folder, "--out")
    with writing_on_runner(first, loaded, folder):
        dataset = _read(first, loaded, exclude=[folder])
        size = None
        resize = None
        if loaded.model.image_size:  # otherwise the images keep their size
            size = choose_image_size(dataset, loaded)
            resize = resize_for(dataset.task, size)
            dataset.findings += small_box_findings(dataset, size)
        label_map = storage.join(folder, "label_map.pbtxt")
        users_map = loaded.data.label_map
        other_files = {}
        if not users_map or os.path.realpath(users_map) != os.path.realpath(label_map):  # never over the user's own
            other_files[label_map] = format_label_map(dataset.labels).encode()
        with progress_bar("records") as progress:
            written = write_splits(dataset, folder, Encoder(dataset.labels, resize), shards, progress, other_files)
    return RecordsResult._of(dataset, size, folder=folder, shards=len(written))


def _refuse_output_among_data(folder: str, data: str) -> None:
    """The output folder is not read, so inside DATA it must be new or hold only earlier records."""
    inside_data = Path(folder).resolve().is_relative_to(Path(data).resolve())
    present = {name for name in storage.children(folder) if not name.startswith(".")}
    if not inside_data or not present:
        return
    splits = {name for name in present if name.startswith("Split-")}
    holds_only_records = bool(splits) and present <= splits | {"label_map.pbtxt"}
    if folder == data or not holds_only_records:
        raise bad_input(folder, "this is part of the data folder, which is never changed", "Give --out a new folder.")


class ConvertResult(DataResult):
    """The data set that was read, what was `written`, and what the new format `lost`."""

    written: converting.Written
    lost: list[Loss]

    def show(self, out: Console) -> None:
        super().show(out)
        counts = counted(self.written.images, "image")
        if self.written.boxes:
            counts += f" with {counted(self.written.boxes, 'box')}"
        out.print(f"\nWrote {counts} as {self.written.format} to {printable(self.written.folder)}")
        for loss in self.lost:
            out.print(f"The output cannot hold {printable(loss.message)}.", style="yellow")


def convert(
    data: Locations,
    *,
    to: LabelFormat,
    out: Location,
    config: Location | None = None,
    settings: Overrides | None = None,
) -> ConvertResult:
    """Write a data set in another format, into a new or empty folder.

    >>> shardline.convert("photos", to="coco", out="coco")
    """
    require_choice("--to", to, LabelFormat)
    (first, *_), loaded = data_and_settings(data, config, settings)
    folder = storage.absolute(out)
    converting.require_free_output(folder, [first, *map(storage.absolute, loaded.data.more)])
    require_creatable(folder, "--out")
    dataset = _read(first, loaded, usual_task=TARGETS[to].task_with_masks)
    with progress_bar("convert") as progress:
        written, lost = converting.convert(dataset, first, to, folder, progress)
    return ConvertResult._of(dataset, None, written=written, lost=lost)

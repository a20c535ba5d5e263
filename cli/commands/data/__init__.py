"""The commands that work on data alone. Each imports what it needs, so that the others start fast."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Annotated

import typer

from shardline.cli.commands import classic as classic_commands
from shardline.cli.commands.data.audit import audit
from shardline.cli.commands.data.convert import convert
from shardline.cli.common import Assignments, Config, Json, SeveralData, out, print_json, progress_bar, settings_from
from shardline.core import storage
from shardline.core.data.dataset import Dataset
from shardline.core.data.label_map import format_label_map
from shardline.core.errors import bad_input
from shardline.core.settings.loading import with_more_data
from shardline.core.settings.schema import Settings
from shardline.core.text.display import counted, printable


def register(app: typer.Typer) -> None:
    app.command()(check)
    app.command()(audit)
    app.command()(records)
    app.command()(convert)
    classic_commands.register(app)


def _read(data: str, settings: Settings, exclude: Collection[str] = ()) -> Dataset:
    from shardline.dataset.reading import read_dataset

    with progress_bar("check") as progress:
        return read_dataset(storage.absolute(data), settings.data, progress=progress, exclude=exclude)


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


def check(
    data: SeveralData,
    sheet: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write an HTML contact sheet with the boxes drawn.")
    ] = None,
    config: Config = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Read and check a data set without training."""
    from shardline.cli.commands.data.on_runner import checking_on_runner
    from shardline.cli.data_report import print_dataset
    from shardline.dataset.checks.small_boxes import small_box_findings
    from shardline.models.tile_choice import choose_input, describe_tiling

    settings = with_more_data(settings_from(config, assignments), data[1:])
    if sheet is not None:
        sheet = classic_commands.output_file(sheet, "--sheet")
        if not sheet.lower().endswith((".html", ".htm")):
            raise bad_input(sheet, "the contact sheet is a web page", "Give --sheet a name that ends in .html.")
    with checking_on_runner(data[0], settings):
        dataset = _read(data[0], settings)
    size, tiling = choose_input(dataset, settings)
    dataset.findings += small_box_findings(dataset, size, tiling)
    if sheet:
        from shardline.tools.data.contact_sheet import contact_sheet

        title = ", ".join(os.path.basename(storage.absolute(location)) for location in data)
        storage.write_bytes(sheet, contact_sheet(dataset, title).encode())
    if as_json:
        summary = dataset.summary().model_dump()
        if tiling:
            summary["tiling"] = tiling.model_dump()
        print_json(summary)
        return
    print_dataset(dataset, size, tiling)
    if tiling:
        out.print(f"\nA run will use {describe_tiling(tiling, size, dataset, settings)}.")
    if sheet:
        out.print(f"\nContact sheet: {printable(sheet)}")


def records(
    data: SeveralData,
    folder: Annotated[str, typer.Option("--out", metavar="DIR", help="Where to write.", show_default=False)],
    shards: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, max=classic_commands.MAX_SHARDS, help="Files for each split; by default by size."
        ),
    ] = None,
    config: Config = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Write a data set as shuffled TFRecords, with its label map."""
    from shardline.cli.commands.data.on_runner import writing_on_runner
    from shardline.cli.data_report import print_dataset
    from shardline.dataset.checks.small_boxes import small_box_findings
    from shardline.dataset.records.encoding import Encoder
    from shardline.dataset.records.record_folders import write_splits
    from shardline.models.sizing import choose_image_size, resize_for

    settings = with_more_data(settings_from(config, assignments), data[1:])
    folder = storage.absolute(folder)
    for location in (storage.absolute(data[0]), *settings.data.more):
        _refuse_output_among_data(folder, location)
    classic_commands.require_creatable(folder, "--out")
    with writing_on_runner(data[0], settings, folder):
        dataset = _read(data[0], settings, exclude=[folder])
        size = None
        resize = None
        if settings.model.image_size:  # otherwise the images keep their size
            size = choose_image_size(dataset, settings)
            resize = resize_for(dataset.task, size)
            dataset.findings += small_box_findings(dataset, size)
        encoder = Encoder(dataset.labels, resize)
        label_map = storage.join(folder, "label_map.pbtxt")
        users_map = settings.data.label_map
        other_files = {}
        if not users_map or os.path.realpath(users_map) != os.path.realpath(label_map):  # never over the user's own
            other_files[label_map] = format_label_map(dataset.labels).encode()
        with progress_bar("records") as progress:
            written = write_splits(dataset, folder, encoder, shards, progress, other_files)
    if as_json:
        print_json(dataset.summary().model_dump())
        return
    print_dataset(dataset, size)
    out.print(f"\nWrote {counted(len(written), 'shard')} and label_map.pbtxt to {printable(folder)}")

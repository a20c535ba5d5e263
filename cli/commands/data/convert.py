"""`shardline convert`."""

from enum import StrEnum
from typing import Annotated

import typer

from shardline.cli.commands.classic import require_creatable
from shardline.cli.common import Assignments, Config, Json, SeveralData, out, print_json, progress_bar, settings_from
from shardline.core import storage
from shardline.core.settings.loading import with_more_data
from shardline.core.text.display import counted, printable


class TargetName(StrEnum):
    coco = "coco"
    yolo = "yolo"
    voc = "voc"
    csv = "csv"
    folders = "folders"


def convert(
    data: SeveralData,
    to: Annotated[TargetName, typer.Option("--to", help="The format to write.", case_sensitive=False)],
    folder: Annotated[str, typer.Option("--out", metavar="DIR", help="A new or empty folder.", show_default=False)],
    config: Config = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Write a data set in another format: upright, repaired, and with its splits."""
    from shardline.cli.data_report import print_dataset
    from shardline.dataset.reading import read_dataset
    from shardline.tools.data import convert as converting

    settings = with_more_data(settings_from(config, assignments), data[1:])
    location = storage.absolute(data[0])
    folder = storage.absolute(folder)
    converting.require_free_output(folder, [location, *map(storage.absolute, settings.data.more)])
    require_creatable(folder, "--out")
    with progress_bar("check") as progress:
        dataset = read_dataset(location, settings.data, progress=progress)
    with progress_bar("convert") as progress:
        converted = converting.convert(dataset, location, to.value, folder, progress)

    if as_json:
        written = {"format": to.value, "folder": folder, "images": converted.images, "boxes": converted.boxes}
        lost = [loss._asdict() for loss in converted.losses]
        print_json(dataset.summary().model_dump() | {"written": written, "lost": lost})
        return
    print_dataset(dataset, None)
    counts = counted(converted.images, "image")
    if converted.boxes:
        counts += f" with {counted(converted.boxes, 'box')}"
    out.print(f"\nWrote {counts} as {to.value} to {printable(folder)}")
    for loss in converted.losses:
        out.print(f"The output cannot hold {printable(loss.message)}.", style="yellow")

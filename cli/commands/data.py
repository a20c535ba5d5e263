"""The commands that work on data alone."""

from typing import Annotated

import typer

import shardline
from shardline.arguments import DEFAULT_ROOT, MAX_SHARDS, LabelFormat
from shardline.cli.common import Assignments, Config, Json, Root, SeveralData, finish, parsed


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
    finish(shardline.check(data, sheet=sheet, config=config, settings=parsed(assignments)), as_json)


def audit(
    data: SeveralData,
    report: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write an HTML page that shows every suspect.")
    ] = None,
    root: Root = DEFAULT_ROOT,
    config: Config = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Rank the labels that are most likely to be wrong. The data is not changed."""
    settings = parsed(assignments)
    finish(shardline.audit(data, report=report, root=root, config=config, settings=settings, isolated=False), as_json)


def records(
    data: SeveralData,
    out: Annotated[str, typer.Option("--out", metavar="DIR", help="Where to write.", show_default=False)],
    shards: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=MAX_SHARDS, help="Files for each split; by default by size.")
    ] = None,
    config: Config = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Write a data set as shuffled TFRecords, with its label map."""
    finish(shardline.records(data, out=out, shards=shards, config=config, settings=parsed(assignments)), as_json)


def convert(
    data: SeveralData,
    to: Annotated[LabelFormat, typer.Option("--to", help="The format to write.", case_sensitive=False)],
    out: Annotated[str, typer.Option("--out", metavar="DIR", help="A new or empty folder.", show_default=False)],
    config: Config = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Write a data set in another format: upright, repaired, and with its splits."""
    finish(shardline.convert(data, to=to, out=out, config=config, settings=parsed(assignments)), as_json)


def xml_to_csv(
    input_dir: Annotated[str, typer.Option("-i", "--inputDir", metavar="DIR", help="The folder of XML files.")],
    output: Annotated[str, typer.Option("-o", "--outputFile", metavar="FILE", help="The CSV to write.")],
    label_map_dir: Annotated[
        str | None, typer.Option("-l", "--labelMapDir", metavar="DIR", help="Also write label_map.pbtxt here.")
    ] = None,
) -> None:
    """Write LabelImg XML as the classic CSV."""
    finish(shardline.xml_to_csv(input_dir, output, label_map_dir=label_map_dir))


def generate_tfrecord(
    csv_input: Annotated[str, typer.Option("--csv_input", metavar="FILE", help="The CSV of boxes.")],
    output_path: Annotated[
        str, typer.Option("--output_path", metavar="FILE", help="DIR/train.tfrecord gives DIR/train_0.tfrecord and on.")
    ],
    label_map: Annotated[str, typer.Option("--label_map", metavar="FILE", help="The label_map.pbtxt.")],
    img_path: Annotated[str, typer.Option("--img_path", metavar="DIR", help="The folder of images.")],
    n_splits: Annotated[
        int, typer.Option("--n_splits", metavar="N", min=1, max=MAX_SHARDS, help="How many files to write.")
    ] = 1,
) -> None:
    """Write the classic CSV as shuffled, balanced TFRecords."""
    result = shardline.generate_tfrecord(
        csv_input=csv_input, output_path=output_path, label_map=label_map, img_path=img_path, n_splits=n_splits
    )
    finish(result)


COMMANDS = (check, audit, records, convert, xml_to_csv, generate_tfrecord)

"""xml_to_csv.py and generate_tfrecord.py, with the flags that people already type."""

import os
from typing import Annotated

import typer

from shardline.cli.common import out, progress_bar
from shardline.core import storage
from shardline.core.data.label_map import format_label_map
from shardline.core.errors import bad_input
from shardline.core.text.display import counted, printable

MAX_SHARDS = 99_999


def register(app: typer.Typer) -> None:
    app.command("xml-to-csv")(xml_to_csv)
    app.command("generate-tfrecord")(generate_tfrecord)


def require_creatable(folder: str, flag: str) -> None:
    """Checked without creating it, so that a refused data set leaves nothing behind."""
    while not storage.is_folder(folder) and not storage.is_file(folder):
        folder = os.path.dirname(folder)
    if storage.is_file(folder):
        raise bad_input(folder, "this is a file, not a folder", f"Correct {flag}.")
    storage.require_writable(folder, f"Correct {flag}.")


def output_file(path: str, flag: str) -> str:
    """The absolute location of a file that can be written."""
    location = storage.absolute(path)
    if storage.is_folder(location) or path.endswith("/"):
        raise bad_input(location, "this is a folder", f"Give {flag} a file name.")
    require_creatable(os.path.dirname(location), flag)
    return location


def _input_file(path: str, flag: str) -> str:
    location = storage.absolute(path)
    if not storage.is_file(location):
        raise bad_input(location, "there is no such file", f"Correct {flag}.")
    return location


def _input_folder(path: str, flag: str) -> str:
    location = storage.absolute(path)
    if not storage.is_folder(location):
        raise bad_input(location, "there is no such folder", f"Correct {flag}.")
    return location


def xml_to_csv(
    input_dir: Annotated[str, typer.Option("-i", "--inputDir", metavar="DIR", help="The folder of XML files.")],
    output: Annotated[str, typer.Option("-o", "--outputFile", metavar="FILE", help="The CSV to write.")],
    label_map_dir: Annotated[
        str | None, typer.Option("-l", "--labelMapDir", metavar="DIR", help="Also write label_map.pbtxt here.")
    ] = None,
) -> None:
    """Write LabelImg XML as the classic CSV."""
    from shardline.cli.data_report import print_findings
    from shardline.dataset.formats.common.prelabel_marks import SUFFIX
    from shardline.tools.data.classic import table_from_xml

    folder = _input_folder(input_dir, "-i")
    output = output_file(output, "-o")
    if output.lower().endswith(".xml"):
        raise bad_input(output, "the output is a CSV, and would replace an annotation", "Give -o a .csv name.")
    label_map = None
    if label_map_dir:
        label_map = output_file(storage.join(label_map_dir, "label_map.pbtxt"), "-l")
    table = table_from_xml(folder)
    if table.marks:
        storage.write_bytes(output + SUFFIX, table.marks)
    else:
        storage.remove(output + SUFFIX)
    storage.write_bytes(output, table.content)
    print_findings(table.findings)
    out.print(f"Wrote {counted(table.boxes, 'box')} in {counted(table.images, 'image')} to {printable(output)}")
    if label_map:
        storage.write_bytes(label_map, format_label_map(table.labels).encode())
        out.print(f"Wrote {counted(len(table.labels), 'class')} to {printable(label_map)}")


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
    from shardline.cli.data_report import print_findings
    from shardline.dataset.records.encoding import Encoder
    from shardline.dataset.records.record_folders import write_numbered
    from shardline.tools.data.classic import examples_from_table

    table = _input_file(csv_input, "--csv_input")
    images = _input_folder(img_path, "--img_path")
    label_map = _input_file(label_map, "--label_map")
    output_path = output_file(output_path, "--output_path")
    with progress_bar("records") as progress:
        examples, labels, findings = examples_from_table(table, images, label_map, progress)
        written = write_numbered(examples, output_path, Encoder(labels), n_splits, progress)
    print_findings(findings)
    files = written[0].location
    if n_splits > 1:
        files += f" … {os.path.basename(written[-1].location)}"
    out.print(f"Wrote {counted(len(examples), 'image')} to {counted(n_splits, 'file')}: {printable(files)}")
    if n_splits > len(examples):
        out.print(f"There are fewer images than files, so {n_splits - len(examples):,} of them stay empty.")

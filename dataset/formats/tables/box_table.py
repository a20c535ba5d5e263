"""Tables with a row for each box: the classic CSV of xml_to_csv.py, and its relatives."""

from shardline.core.text.display import quoted
from shardline.dataset.annotations import Findings, Reading
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.files.split_names import with_siblings
from shardline.dataset.formats.common.box_layouts import convert_to_corners
from shardline.dataset.formats.common.entries import Entry, reading_of
from shardline.dataset.formats.common.format import Format
from shardline.dataset.formats.tables import writing
from shardline.dataset.formats.tables.box_columns import box_columns, is_headless_box_table, unread_headings
from shardline.dataset.formats.tables.box_rows import ONLY_CLASS, row_entries
from shardline.dataset.formats.tables.cells import TABLE_SUFFIXES, find_header, rows_below, unguard
from shardline.dataset.formats.tables.columns import holds_boxes
from shardline.dataset.formats.tables.vertex_rows import is_vertex_table


def find(files: DataFiles) -> list[str]:
    names = files.annotations(*TABLE_SUFFIXES)
    return with_siblings([name for name in names if is_box_table(files.head(name))], names)


def is_box_table(head: str) -> bool:
    if header := find_header(head):
        return holds_boxes(header.columns)
    return is_headless_box_table(head) and not is_vertex_table(head)


def read(files: DataFiles, names: list[str], findings: Findings) -> Reading:
    entries: list[Entry] = []
    conventions = {}
    for name in names:
        text = files.whole_set_text(name, findings)
        table = box_columns(text, files.where(name), files.settings.class_column)
        if "class" not in table.header.columns:
            message = f"has no class column, so every box is an {quoted(ONLY_CLASS)}"
            if unread := unread_headings(table.header):
                message += f"; if {quoted(unread[0])} holds the classes, name it in data.class_column"
            findings.warn("no_class_names", name, message)
        entries += row_entries(files, name, text, table, findings)
        conventions[name] = table.convention
    reading = reading_of(files, entries, findings, names, task="detection")
    for convention in dict.fromkeys(filter(None, conventions.values())):
        images = [image for image in reading.images if conventions[image.origin] == convention]
        convert_to_corners(files, images, convention, findings)
    return reading


def image_names(files: DataFiles, name: str) -> list[str]:
    """The images that a table mentions, for where it only gives the split."""
    text = files.whole_set_text(name, Findings())
    header = find_header(text)
    if not header or "filename" not in header.columns:
        return []
    position = header.columns["filename"]
    return [unguard(cells[position]) for _, cells in rows_below(files, name, text, header) if len(cells) > position]


FORMAT = Format(
    name="csv",
    description="a CSV with the columns filename, class, xmin, ymin, xmax and ymax",
    tasks=("detection",),
    find=find,
    read=read,
    write=writing.write,
    suffixes=TABLE_SUFFIXES,
)

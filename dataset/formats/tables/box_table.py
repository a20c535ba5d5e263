"""Tables with a row for each box: the classic CSV of xml_to_csv.py, and its relatives."""

from collections import defaultdict

from shardline.core.data.instances import Instances
from shardline.core.errors import bad_input
from shardline.core.text.display import quoted
from shardline.dataset.annotations import Annotated, Findings, Reading, Unusable
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.files.split_names import splits_of_files, with_siblings
from shardline.dataset.formats.common.box_layouts import Convention, convert_to_corners
from shardline.dataset.formats.common.format import Format
from shardline.dataset.formats.tables import box_rows, split_cells, writing
from shardline.dataset.formats.tables.box_columns import BoxColumns, box_columns, is_headless_box_table, unread_headings
from shardline.dataset.formats.tables.box_rows import Row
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
    splits = splits_of_files(names)
    by_convention: dict[Convention | None, list[Annotated]] = defaultdict(list)
    for name in names:
        convention, images = _read_table(files, name, findings)
        for image in images:
            image.split = image.split or splits[name]
        by_convention[convention] += images
    for convention, images in by_convention.items():
        if convention:
            convert_to_corners(files, images, convention, findings)
    all_images = [image for images in by_convention.values() for image in images]
    named_after_splits = [name for name in names if splits[name]]
    return Reading("detection", all_images, ", ".join(named_after_splits) or "the split column")


def _read_table(files: DataFiles, name: str, findings: Findings) -> tuple[Convention | None, list[Annotated]]:
    table, by_reference = _rows_by_reference(files, name, findings)
    rows = [row for rows in by_reference.values() for row in rows]
    mark = box_rows.thousands_mark(rows)
    split_cells.warn_of_unknown_splits((row.cells.get("split", "") for row in rows), name, findings)

    by_image: dict[str, list[Row]] = defaultdict(list)  # a table may spell one image's name in several ways
    for reference, found in files.index.find_all(by_reference, name).items():
        rows = by_reference.pop(reference)
        if isinstance(found, str):
            by_image[found] += rows
        else:
            message = f"line {rows[0].line}: there is no image {quoted(reference)}"
            findings.skip_unusable(name, found or files.missing_image(reference, message))

    # Rows are let go as they become boxes, so that a large table is never in memory twice.
    images = []
    while by_image:
        image, rows = by_image.popitem()
        try:
            boxes = Instances.of(box for row in rows for box in box_rows.boxes_in(row, table, mark))
            sizes = {box_rows.image_size(row, mark) for row in rows}
            if len(sizes - {(0, 0)}) > 1:
                raise Unusable("wrong_size", f"line {rows[0].line} and later rows give this image different sizes")
        except Unusable as fault:
            findings.skip_unusable(image, Unusable(fault.kind, f"{name}, {fault}"))
            continue
        size = max(sizes) if "width" in rows[0].cells else None
        split = split_cells.split_of_image(image, {split_cells.split_of_row(row.cells) for row in rows}, name, findings)
        images.append(Annotated(image, files.source(image), name, boxes, size, split=split))
    return table.convention, images


def _rows_by_reference(files: DataFiles, name: str, findings: Findings) -> tuple[BoxColumns, dict[str, list[Row]]]:
    text = files.whole_set_text(name, findings)
    table = box_columns(text, files.where(name), files.settings.class_column)
    if "class" not in table.header.columns:
        message = f"has no class column, so every box is an {quoted(box_rows.ONLY_CLASS)}"
        if unread := unread_headings(table.header):
            message += f"; if {quoted(unread[0])} holds the classes, name it in data.class_column"
        findings.warn("no_class_names", name, message)
    by_reference = defaultdict(list)
    for row in box_rows.box_rows(files, name, text, table):
        by_reference[row.cells["filename"]].append(row)
    if nameless := by_reference.get(""):
        raise bad_input(files.where(name), f"line {nameless[0].line} has no file name", "Fill in every row.")
    return table, by_reference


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

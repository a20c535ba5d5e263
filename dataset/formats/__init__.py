"""The label formats, one module each.

To add one, write a module that ends with `FORMAT = Format(...)`, list it here, and add its name to `data.format`.
"""

from shardline.dataset.formats import coco, csv_table, folders, tfrecords, voc, yolo
from shardline.dataset.formats.common.format import Format

# In order of preference: data that holds several formats is read as the first.
FORMATS: tuple[Format, ...] = (
    voc.FORMAT,
    coco.FORMAT,
    yolo.FORMAT,
    csv_table.FORMAT,
    tfrecords.FORMAT,
    folders.FORMAT,
)

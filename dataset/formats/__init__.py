"""The label formats, one module each.

To add one, write a module that ends with `FORMAT = Format(...)`, list it here, and add its name to `data.format`.
"""

from shardline.dataset.formats import coco, folders, tfrecords, voc, yolo
from shardline.dataset.formats.common.format import Format
from shardline.dataset.formats.exports import create_ml, cvat, hugging_face, kitti, label_studio, labelme, vertex
from shardline.dataset.formats.tables import box_table, label_table

# In order of preference: data that holds several formats is read as the first.
FORMATS: tuple[Format, ...] = (
    voc.FORMAT,
    coco.FORMAT,
    yolo.FORMAT,
    box_table.FORMAT,
    tfrecords.FORMAT,
    create_ml.FORMAT,
    kitti.FORMAT,
    labelme.FORMAT,
    cvat.FORMAT,
    label_studio.FORMAT,
    vertex.FORMAT,
    hugging_face.FORMAT,
    label_table.FORMAT,
    folders.FORMAT,
)

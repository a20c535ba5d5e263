"""Small labelled data sets, and writers that save one in each format."""

import csv
import io
import json
import zipfile
from typing import NamedTuple
from xml.sax.saxutils import escape

import numpy as np
from PIL import Image

from shardline.core.data import tfrecord
from shardline.core.progress import Progress
from shardline.core.settings.data import DataSettings
from shardline.dataset.reading import read_dataset

WIDTH = 64
HEIGHT = 48


class Sample(NamedTuple):
    stem: str
    seed: int
    boxes: list  # of (label, xmin, ymin, xmax, ymax) in pixels
    size: tuple = (WIDTH, HEIGHT)


def samples(count=12, start=0, stem="img{}"):
    """Images with one box each: a cat on the even ones, and a dog on the odd ones."""
    items = []
    for seed in range(start, start + count):
        label = "cat" if seed % 2 == 0 else "dog"
        box = (label, 4 + seed % 8, 6, 30 + seed % 16, 40)
        items.append(Sample(stem.format(seed), seed, [box]))
    return items


def sample_image(seed, size=(WIDTH, HEIGHT)):
    """Smooth colours that look like no other seed's."""
    cells = np.random.default_rng(seed).integers(0, 256, (4, 5, 3), np.uint8)
    return Image.fromarray(cells).resize(size, Image.Resampling.BICUBIC)


def encoded(image, kind="JPEG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_images(folder, items):
    for item in items:
        put(folder / f"{item.stem}.jpg", encoded(sample_image(item.seed, item.size)))


def voc_xml(item, attributes=""):
    objects = "".join(
        f"<object><name>{escape(label)}</name><bndbox><xmin>{xmin}</xmin><ymin>{ymin}</ymin>"
        f"<xmax>{xmax}</xmax><ymax>{ymax}</ymax></bndbox></object>"
        for label, xmin, ymin, xmax, ymax in item.boxes
    )
    size = f"<size><width>{item.size[0]}</width><height>{item.size[1]}</height></size>"
    return f"<annotation{attributes}><filename>{escape(item.stem)}.jpg</filename>{size}{objects}</annotation>"


def write_voc(folder, items, images="", annotations=""):
    write_images(folder / images, items)
    for item in items:
        put(folder / annotations / f"{item.stem}.xml", voc_xml(item))


def csv_text(items):
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(["filename", "width", "height", "class", "xmin", "ymin", "xmax", "ymax"])
    for item in items:
        boxes = item.boxes or [("", "", "", "", "")]
        writer.writerows([f"{item.stem}.jpg", *item.size, *box] for box in boxes)
    return buffer.getvalue()


def write_csv(folder, items):
    write_images(folder, items)
    put(folder / "labels.csv", csv_text(items))


def _classes(items):
    return sorted({box[0] for item in items for box in item.boxes})


def coco_document(items):
    ids = {label: 7 * position for position, label in enumerate(_classes(items))}
    images = []
    annotations = []
    for image_id, item in enumerate(items):
        width, height = item.size
        images.append({"id": image_id, "file_name": f"{item.stem}.jpg", "width": width, "height": height})
        for label, xmin, ymin, xmax, ymax in item.boxes:
            bbox = [xmin, ymin, xmax - xmin, ymax - ymin]
            annotations.append({"id": image_id, "image_id": image_id, "category_id": ids[label], "bbox": bbox})
    categories = [{"id": category_id, "name": label} for label, category_id in ids.items()]
    return {"images": images, "categories": categories, "annotations": annotations}


def write_coco(folder, items):
    write_images(folder, items)
    put(folder / "annotations.json", json.dumps(coco_document(items)))


def write_yolo(folder, items, names="classes.txt"):
    write_images(folder / "images", items)
    classes = _classes(items)
    if names:
        put(folder / names, "\n".join(classes))
    for item in items:
        width, height = item.size
        lines = [
            f"{classes.index(label)} {(xmin + xmax) / 2 / width} {(ymin + ymax) / 2 / height} "
            f"{(xmax - xmin) / width} {(ymax - ymin) / height}\n"
            for label, xmin, ymin, xmax, ymax in item.boxes
        ]
        put(folder / "labels" / f"{item.stem}.txt", "".join(lines))


def record_bytes(feature_sets):
    return b"".join(tfrecord.frame(tfrecord.serialize_example(features)) for features in feature_sets)


def detection_features(item, ids):
    features = {
        "image/encoded": tfrecord.bytes_feature([encoded(sample_image(item.seed, item.size))]),
        "image/filename": tfrecord.bytes_feature([f"{item.stem}.jpg"]),
        "image/object/class/text": tfrecord.bytes_feature(box[0] for box in item.boxes),
        "image/object/class/label": tfrecord.int_feature(ids[box[0]] for box in item.boxes),
    }
    width, height = item.size
    side_of_corner = {"xmin": width, "ymin": height, "xmax": width, "ymax": height}
    for position, (corner, side) in enumerate(side_of_corner.items(), 1):
        values = [box[position] / side for box in item.boxes]
        features[f"image/object/bbox/{corner}"] = tfrecord.float_feature(values)
    return features


def write_records(folder, items, name="all.record", ids=None):
    ids = ids or {label: position for position, label in enumerate(_classes(items), 1)}
    return put(folder / name, record_bytes(detection_features(item, ids) for item in items))


WRITERS = {"voc": write_voc, "csv": write_csv, "coco": write_coco, "yolo": write_yolo, "tfrecord": write_records}


def zipped(folder, target):
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(folder.rglob("*")):
            archive.write(path, f"wrapper/{path.relative_to(folder)}")
    return target


def read(data, cache=None, known_labels=None, usual_task=None, **settings):
    cache = str(cache) if cache else None
    return read_dataset(
        str(data),
        DataSettings(**settings),
        progress=Progress(),
        cache=cache,
        known_labels=known_labels,
        usual_task=usual_task,
    )


def _stem(name):
    return name.rpartition("/")[2].rpartition(".")[0]


def pixel_boxes(dataset):
    """Each image's boxes by file stem, in the form of `Sample.boxes`."""
    boxes = {}
    for example in dataset.examples:
        boxes[_stem(example.name)] = [(dataset.labels[box.label], *_in_pixels(box, example)) for box in example.boxes]
    return boxes


def _in_pixels(box, example):
    corners = (box.xmin * example.width, box.ymin * example.height, box.xmax * example.width, box.ymax * example.height)
    return [round(corner, 2) for corner in corners]


def boxes_of(items):
    return {item.stem: item.boxes for item in items}


def sides(dataset):
    """Each image's split by file stem."""
    return {_stem(example.name): example.split for example in dataset.examples}


def found(dataset, kind):
    """The files that have a finding of this kind."""
    return [finding.file for finding in dataset.findings if finding.kind == kind]


def records_in(paths):
    examples = []
    for path in sorted(paths):
        with open(path, "rb") as file:
            examples += map(tfrecord.parse_example, tfrecord.read_records(file))
    return examples

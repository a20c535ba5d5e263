"""Writers that save masks, or several labels an image, as labelling tools export them. Each also writes the images."""

import base64
import json
from itertools import groupby

import numpy as np
from exported_data import (
    class_of,
    cvat_document,
    cvat_image,
    json_lines,
    label_studio_annotation,
    label_studio_task,
    labelme_document,
    table,
)
from labelled_data import HEIGHT, WIDTH, coco_document, encoded, put, write_images
from PIL import Image
from pycocotools import mask as coco

# Every image has one object, of two parts. No mirroring or turn of it is like another.
PARTS = [[(4, 6), (30, 6), (30, 16), (14, 16), (14, 40), (4, 40)], [(36, 20), (50, 20), (50, 30), (36, 30)]]
PIXELS = np.zeros((HEIGHT, WIDTH), bool)
PIXELS[6:16, 4:30] = PIXELS[6:40, 4:14] = PIXELS[20:30, 36:50] = True
BBOX = [4, 6, 46, 34]
POLYGONS = [np.ravel(part).tolist() for part in PARTS]


def run_lengths(values):
    return [0] * bool(values[0]) + [len(list(run)) for _, run in groupby(values)]


def coco_rle(pixels, compressed=True):
    counts = coco.encode(np.asfortranarray(pixels, np.uint8))["counts"].decode()
    return {"size": list(pixels.shape), "counts": counts if compressed else run_lengths(pixels.T.ravel())}


def write_coco_masks(folder, items, segmentation=POLYGONS, first=None):
    """`first` has other fields for the first annotation."""
    write_images(folder, items)
    document = coco_document(items)
    for annotation in document["annotations"]:
        annotation |= {"bbox": BBOX, "segmentation": segmentation, "iscrowd": 0}
    document["annotations"][0] |= first or {}
    put(folder / "annotations.json", json.dumps(document))


def write_yolo_outlines(folder, items):
    write_images(folder / "images", items)
    put(folder / "classes.txt", "cat\ndog\n")
    joined = np.divide([*PARTS[0][:3], *PARTS[1], PARTS[1][0], *PARTS[0][2:]], (WIDTH, HEIGHT)).ravel()
    for item in items:
        put(folder / "labels" / f"{item.stem}.txt", " ".join(map(str, [item.seed % 2, *joined.round(6)])))


def labelme_polygon(label, points, group=None):
    return {"label": label, "points": points, "group_id": group, "shape_type": "polygon", "flags": {}, "mask": None}


def write_labelme_masks(folder, items):
    """One part is a polygon, and the other a bitmap, whose second point is its last pixel."""
    write_images(folder, items)
    png = base64.b64encode(encoded(Image.fromarray(PIXELS[6:40, 4:30].astype(np.uint8)), "PNG")).decode()
    for item in items:
        bitmap = labelme_polygon(class_of(item), [[4, 6], [29, 39]], 1) | {"shape_type": "mask", "mask": png}
        put(
            folder / f"{item.stem}.json", labelme_document(item, [bitmap, labelme_polygon(class_of(item), PARTS[1], 1)])
        )


def write_cvat_masks(folder, items):
    write_images(folder / "images", items)
    rle = ", ".join(map(str, run_lengths(PIXELS[6:40, 4:30].ravel())))
    points = ";".join(f"{x:.2f},{y:.2f}" for x, y in PARTS[1])
    shapes = (
        f'<mask label="{{0}}" occluded="0" rle="{rle}" left="4" top="6" width="26" height="34" group_id="1"></mask>'
        f'<polygon label="{{0}}" occluded="0" points="{points}" z_order="0" group_id="1"></polygon>'
    )
    put(folder / "annotations.xml", cvat_document(cvat_image(item, shapes.format(class_of(item))) for item in items))


def brush_rle(pixels):
    """The first pixel's four channels are written one by one, and all else as repeats."""
    values = np.repeat(pixels.ravel() * 255, 4).tolist()
    bits = f"{len(values):032b}{7:05b}{2:04b}{3:04b}{7:04b}{15:04b}"
    bits += f"000{3:03b}" + "".join(f"{value:08b}" for value in values[:4])
    bits += "".join(f"111{len(list(run)) - 1:016b}{value:08b}" for value, run in groupby(values[4:]))
    return [int(bits[start : start + 8].ljust(8, "0"), 2) for start in range(0, len(bits), 8)]


def write_label_studio_values(folder, items, value_of):
    write_images(folder, items)
    tasks = [label_studio_task(item, [label_studio_annotation(item, value_of(item))]) for item in items]
    put(folder / "project-3.json", json.dumps(tasks))


def write_label_studio_brushes(folder, items):
    brush = {"format": "rle", "rle": brush_rle(PIXELS)}
    write_label_studio_values(folder, items, lambda item: [brush | {"brushlabels": [class_of(item)]}])


def write_hugging_face_masks(folder, items):
    write_images(folder, items)
    objects = [{"bbox": [BBOX], "category": [class_of(item)], "segmentation": [POLYGONS]} for item in items]
    records = [{"file_name": f"{item.stem}.jpg", "objects": own} for item, own in zip(items, objects, strict=True)]
    put(folder / "metadata.jsonl", json_lines(records))


MASK_EXPORTERS = {
    "coco polygons": write_coco_masks,
    "coco compressed": lambda folder, items: write_coco_masks(folder, items, coco_rle(PIXELS)),
    "coco counts": lambda folder, items: write_coco_masks(folder, items, coco_rle(PIXELS, compressed=False)),
    "yolo": write_yolo_outlines,
    "labelme": write_labelme_masks,
    "cvat": write_cvat_masks,
    "labelstudio": write_label_studio_brushes,
    "huggingface": write_hugging_face_masks,
}

TAGS = ["cat", "dog", "polar bear"]


def tags_of(item):
    return [["cat", "dog"], ["dog"], ["cat", "polar bear"], []][item.seed % 4]


def _table_writer(name, header, rows_of):
    def write(folder, items):
        write_images(folder, items)
        rows = [[f"{item.stem}.jpg", *row] for item in items for row in rows_of(tags_of(item))]
        put(folder / name, table([header, *rows]))

    return write


def write_cvat_tag_lists(folder, items):
    write_images(folder / "images", items)
    images = [cvat_image(item, "".join(f'<tag label="{tag}"></tag>' for tag in tags_of(item))) for item in items]
    put(folder / "annotations.xml", cvat_document(images))


def write_label_studio_choice_lists(folder, items):
    write_label_studio_values(folder, items, lambda item: [{"choices": tags_of(item)}] if tags_of(item) else [])


def write_hugging_face_lists(folder, items):
    write_images(folder, items)
    records = [{"file_name": f"{item.stem}.jpg", "labels": tags_of(item)} for item in items]
    put(folder / "metadata.jsonl", json_lines(records))


TAG_EXPORTERS = {
    "roboflow": _table_writer("_classes.csv", ["filename", *TAGS], lambda own: [[int(tag in own) for tag in TAGS]]),
    "cell": _table_writer("train.csv", ["image_name", "tags"], lambda own: [[", ".join(own)]]),
    "list": _table_writer("labels.csv", ["image", "labels"], lambda own: [[repr(own)]]),
    "rows": _table_writer("labels.csv", ["image", "label"], lambda own: [[tag] for tag in own or [""]]),
    "cvat": write_cvat_tag_lists,
    "labelstudio": write_label_studio_choice_lists,
    "huggingface": write_hugging_face_lists,
}


def masks_by_image(dataset):
    """The pixels of each object by file stem, or None for one without a mask."""
    return {
        _stem(example): [
            box.mask and box.mask.within((0, 0, 1, 1), (example.height, example.width)) for box in example.boxes
        ]
        for example in dataset.examples
    }


def labels_by_image(dataset):
    return {
        _stem(example): sorted(dataset.labels[label] for label in example.class_ids) for example in dataset.examples
    }


def _stem(example):
    return example.name.rpartition("/")[2].rpartition(".")[0]

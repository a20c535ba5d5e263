"""Writers that save samples as labelling tools and training services export them. Each also writes the images."""

import csv
import io
import json
from xml.sax.saxutils import quoteattr

from labelled_data import put, write_images


def table(rows):
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(rows)
    return buffer.getvalue()


def json_lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def class_of(item):
    """For classification, an image is of the class of its first box."""
    return item.boxes[0][0]


def _corner_and_size(box):
    _, xmin, ymin, xmax, ymax = box
    return [xmin, ymin, xmax - xmin, ymax - ymin]


def _fractions(values, item):
    return [value / item.size[position % 2] for position, value in enumerate(values)]


def labelme_document(item, shapes=None, flags=None):
    if shapes is None:
        shapes = [
            {"label": label, "points": [[xmax, ymin], [xmin, ymax]], "group_id": None, "shape_type": "rectangle"}
            for label, xmin, ymin, xmax, ymax in item.boxes
        ]
    image = {"imagePath": f"..\\old\\{item.stem.rpartition('/')[2]}.jpg", "imageData": None}
    size = {"imageHeight": item.size[1], "imageWidth": item.size[0]}
    document = {"version": "5.4.1", "flags": flags or {}, "shapes": shapes} | image | size
    return json.dumps(document, indent=2, ensure_ascii=False)


def write_labelme(folder, items):
    write_images(folder, items)
    for item in items:
        put(folder / f"{item.stem}.json", labelme_document(item))


def write_labelme_flags(folder, items):
    write_images(folder, items)
    for item in items:
        flags = {"__ignore__": False} | {class_of(other): class_of(other) == class_of(item) for other in items}
        put(folder / f"{item.stem}.json", labelme_document(item, [], flags))


def cvat_document(elements, task=""):
    meta = f"<meta><task><id>7</id>{task}</task></meta>"
    body = "\n".join(elements)
    return f'<?xml version="1.0" encoding="utf-8"?>\n<annotations><version>1.1</version>{meta}\n{body}\n</annotations>'


def cvat_box(box, attributes=""):
    label, xmin, ymin, xmax, ymax = box
    corners = f'xtl="{xmin}" ytl="{ymin}" xbr="{xmax}" ybr="{ymax}"'
    return f'<box label={quoteattr(label)} occluded="0" {corners} {attributes}></box>'


def cvat_image(item, shapes=None, attributes=""):
    shapes = "".join(map(cvat_box, item.boxes)) if shapes is None else shapes
    size = f'width="{item.size[0]}" height="{item.size[1]}"'
    return f'<image id="{item.seed}" name={quoteattr(item.stem + ".jpg")} {size} {attributes}>{shapes}</image>'


def write_cvat(folder, items):
    write_images(folder / "images", items)
    put(folder / "annotations.xml", cvat_document(map(cvat_image, items)))


def write_cvat_tags(folder, items):
    write_images(folder / "images", items)
    images = [cvat_image(item, f'<tag label={quoteattr(class_of(item))} source="manual"/>') for item in items]
    put(folder / "annotations.xml", cvat_document(images))


def as_frames(items):
    return [item._replace(stem=f"frame_{frame:06d}") for frame, item in enumerate(items)]


def write_cvat_tracks(folder, items):
    """The images are renamed by `as_frames`. Each box is a track of one frame."""
    write_images(folder / "images", as_frames(items))
    tracks = []
    for frame, item in enumerate(items):
        for box in item.boxes:
            shapes = cvat_box(box, f'frame="{frame}" outside="0"') + cvat_box(box, f'frame="{frame + 1}" outside="1"')
            tracks.append(f'<track id="{len(tracks)}" label={quoteattr(box[0])}>{shapes}</track>')
    task = f"<mode>interpolation</mode><start_frame>0</start_frame><stop_frame>{len(items) - 1}</stop_frame>"
    put(folder / "annotations.xml", cvat_document(tracks, task))


def _upload(item):
    return f"/data/upload/3/{item.seed:08x}-{item.stem}.jpg"


def label_studio_rectangles(item):
    values = []
    for box in item.boxes:
        x, y, width, height = (100 * value for value in _fractions(_corner_and_size(box), item))
        values.append({"x": x, "y": y, "width": width, "height": height, "rotation": 0, "rectanglelabels": [box[0]]})
    return values


def label_studio_annotation(item, values, **fields):
    size = {"original_width": item.size[0], "original_height": item.size[1], "image_rotation": 0}
    results = [size | {"value": value, "from_name": "label", "to_name": "image"} for value in values]
    return {"id": item.seed, "result": results, "was_cancelled": False, "ground_truth": False} | fields


def label_studio_task(item, annotations, address=None):
    return {"id": item.seed, "annotations": annotations, "predictions": [], "data": {"image": address or _upload(item)}}


def _write_label_studio_tasks(folder, items, values_of):
    write_images(folder, items)
    tasks = [label_studio_task(item, [label_studio_annotation(item, values_of(item))]) for item in items]
    put(folder / "project-3.json", json.dumps(tasks, ensure_ascii=False))


def write_label_studio(folder, items):
    _write_label_studio_tasks(folder, items, label_studio_rectangles)


def write_label_studio_choices(folder, items):
    _write_label_studio_tasks(folder, items, lambda item: [{"choices": [class_of(item)]}])


def _flat_record(item, **results):
    results = {name: value for name, value in results.items() if value}
    return {"image": _upload(item), "id": item.seed} | results | {"annotator": 1, "annotation_id": 1 + item.seed}


def _flat_rectangles(item):
    size = {"original_width": item.size[0], "original_height": item.size[1]}
    return [value | size for value in label_studio_rectangles(item)]


def write_label_studio_min(folder, items):
    write_images(folder, items)
    records = [_flat_record(item, label=_flat_rectangles(item)) for item in items]
    put(folder / "project-3.json", json.dumps(records, indent=2, ensure_ascii=False))


def write_label_studio_min_choices(folder, items):
    write_images(folder, items)
    put(folder / "project-3.json", json.dumps([_flat_record(item, pet=class_of(item)) for item in items]))


def write_label_studio_csv(folder, items):
    write_images(folder, items)
    rows = [["annotation_id", "annotator", "id", "image", "label"]]
    for item in items:
        rows.append(
            [1 + item.seed, 1, item.seed, _upload(item), json.dumps(_flat_rectangles(item)) if item.boxes else ""]
        )
    put(folder / "project-3.csv", table(rows))


def create_ml_record(item):
    annotations = []
    for label, xmin, ymin, xmax, ymax in item.boxes:
        coordinates = {"x": (xmin + xmax) / 2, "y": (ymin + ymax) / 2, "width": xmax - xmin, "height": ymax - ymin}
        annotations.append({"label": label, "coordinates": coordinates})
    return {"image": f"{item.stem}.jpg", "annotations": annotations}


def write_create_ml(folder, items):
    write_images(folder, items)
    put(folder / "_annotations.createml.json", json.dumps(list(map(create_ml_record, items)), ensure_ascii=False))


def write_create_ml_by_image(folder, items):
    write_images(folder, items)
    for item in items:
        put(folder / f"{item.stem}.json", json.dumps([create_ml_record(item)]))


def bucket_address(item):
    return f"gs://pets/photos/{item.stem}.jpg"


def vertex_rows(item, use="UNASSIGNED"):
    rows = []
    for label, *corners in item.boxes:
        xmin, ymin, xmax, ymax = _fractions(corners, item)
        rows.append([use, bucket_address(item), label, xmin, ymin, "", "", xmax, ymax, "", ""])
    return rows or [[use, bucket_address(item), *[""] * 9]]


def write_vertex_csv(folder, items):
    write_images(folder, items)
    put(folder / "import.csv", table(row for item in items for row in vertex_rows(item)))


def write_vertex_csv_classes(folder, items):
    write_images(folder, items)
    put(folder / "import.csv", table([bucket_address(item), class_of(item)] for item in items))


def vertex_record(item):
    annotations = []
    for label, *corners in item.boxes:
        named = zip(("xMin", "yMin", "xMax", "yMax"), _fractions(corners, item), strict=True)
        annotations.append({"displayName": label} | {key: value for key, value in named if value})
    return {"imageGcsUri": bucket_address(item), "boundingBoxAnnotations": annotations}


def write_vertex_jsonl(folder, items):
    write_images(folder, items)
    put(folder / "data-00001.jsonl", json_lines(map(vertex_record, items)))


def write_vertex_jsonl_classes(folder, items):
    write_images(folder, items)
    records = [
        {"imageGcsUri": bucket_address(item), "classificationAnnotation": {"displayName": class_of(item)}}
        for item in items
    ]
    put(folder / "data-00001.jsonl", json_lines(records))


def _objects(item):
    return {"bbox": list(map(_corner_and_size, item.boxes)), "categories": [box[0] for box in item.boxes]}


def write_hugging_face(folder, items):
    write_images(folder, items)
    records = [{"file_name": f"{item.stem}.jpg", "objects": _objects(item)} for item in items]
    put(folder / "metadata.jsonl", json_lines(records))


def write_hugging_face_csv(folder, items):
    write_images(folder, items)
    rows = [[f"{item.stem}.jpg", repr(_objects(item))] for item in items]
    put(folder / "metadata.csv", table([["file_name", "objects"], *rows]))


def write_hugging_face_classes(folder, items):
    write_images(folder, items)
    put(
        folder / "metadata.jsonl",
        json_lines({"file_name": f"{item.stem}.jpg", "label": class_of(item)} for item in items),
    )


def write_hugging_face_csv_classes(folder, items):
    write_images(folder, items)
    rows = [[f"{item.stem}.jpg", "A photo", class_of(item)] for item in items]
    put(folder / "metadata.csv", table([["file_name", "text", "label"], *rows]))


def kitti_row(box):
    label, xmin, ymin, xmax, ymax = box
    return f"{label} 0.00 0 -1.58 {xmin} {ymin} {xmax} {ymax} 1.65 1.67 3.64 -0.65 1.71 46.70 -1.59\n"


def write_kitti(folder, items):
    write_images(folder / "image_2", items)
    for item in items:
        put(folder / "label_2" / f"{item.stem}.txt", "".join(map(kitti_row, item.boxes)))


def write_bbox_table(folder, items):
    write_images(folder, items)
    rows = [["image_id", "width", "height", "bbox", "label"]]
    for item in items:
        boxes = [[_corner_and_size(box), box[0]] for box in item.boxes]
        rows += [[item.stem, *item.size, *cells] for cells in boxes or [["[]", ""]]]
    put(folder / "boxes.csv", table(rows))


def write_headless_table(folder, items):
    write_images(folder, items)
    rows = []
    for item in items:
        rows += [[f"{item.stem}.jpg", *box[1:], box[0]] for box in item.boxes or [[""] * 5]]
    put(folder / "boxes.csv", table(rows))


def write_label_table(folder, items):
    write_images(folder, items)
    put(folder / "labels.csv", table([["image", "label"], *([f"{item.stem}.jpg", class_of(item)] for item in items)]))


def write_one_hot_table(folder, items):
    write_images(folder, items)
    classes = sorted(set(map(class_of, items)))
    rows = [[f"{item.stem}.jpg", *(int(name == class_of(item)) for name in classes)] for item in items]
    put(folder / "_classes.csv", table([["filename", *classes], *rows]))


# By "FORMAT" or "FORMAT variant", where FORMAT is the value of data.format.
EXPORTERS = {
    "labelme": write_labelme,
    "cvat": write_cvat,
    "cvat tracks": write_cvat_tracks,
    "labelstudio": write_label_studio,
    "labelstudio min": write_label_studio_min,
    "labelstudio csv": write_label_studio_csv,
    "createml": write_create_ml,
    "createml by image": write_create_ml_by_image,
    "vertex csv": write_vertex_csv,
    "vertex jsonl": write_vertex_jsonl,
    "huggingface": write_hugging_face,
    "huggingface csv": write_hugging_face_csv,
    "kitti": write_kitti,
    "csv bbox": write_bbox_table,
    "csv headless": write_headless_table,
}
CLASS_EXPORTERS = {
    "labelme": write_labelme_flags,
    "cvat": write_cvat_tags,
    "labelstudio": write_label_studio_choices,
    "labelstudio min": write_label_studio_min_choices,
    "vertex csv": write_vertex_csv_classes,
    "vertex jsonl": write_vertex_jsonl_classes,
    "huggingface": write_hugging_face_classes,
    "huggingface csv": write_hugging_face_csv_classes,
    "labels": write_label_table,
    "labels one-hot": write_one_hot_table,
}


def classes_by_image(dataset):
    """Each image's class by file stem."""
    return {
        example.name.rpartition("/")[2].rpartition(".")[0]: dataset.labels[example.class_ids[0]]
        for example in dataset.examples
    }


def messages(dataset, kind):
    return [finding.message for finding in dataset.findings if finding.kind == kind]

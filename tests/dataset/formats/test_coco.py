import json

import pytest
from labelled_data import boxes_of, coco_document, pixel_boxes, put, read, samples, write_images

from shardline.core.errors import InputError


def test_the_layout_of_coco_itself(tmp_path):
    for split, items in {"train2017": samples(8), "val2017": samples(4, 8)}.items():
        write_images(tmp_path / split, items)
        put(tmp_path / f"annotations/instances_{split}.json", json.dumps(coco_document(items)))
        put(tmp_path / f"annotations/captions_{split}.json", '{"images": [], "annotations": []}')
    dataset = read(tmp_path)
    assert dataset.summary().splits == {"train": 8, "eval": 4}
    assert pixel_boxes(dataset) == boxes_of(samples())


def test_outlines_crowds_and_ids_as_text(tmp_path):
    write_images(tmp_path, samples(4))
    document = coco_document(samples(4))
    document["annotations"][0] |= {"bbox": [], "segmentation": [[4, 6, 30, 10, 20, 40]], "iscrowd": 1, "image_id": "0"}
    put(tmp_path / "export.json", json.dumps(document).replace("file_name", "File_Name").encode("utf-16"))
    dataset = read(tmp_path)
    assert pixel_boxes(dataset) == boxes_of(samples(4))
    assert [example.boxes[0].crowd for example in dataset.examples] == [True, False, False, False]


CLEAN = json.dumps(coco_document(samples(4)))
CORNERS = coco_document([item._replace(boxes=[("cat", 30, 20, 90, 60)]) for item in samples(4)])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN[:-20], "cut off or damaged"),
        ("7", "no list of objects called 'images'"),
        (CLEAN.replace('"id": 1, "file', '"id": 0, "file'), "share the image id"),
        (CLEAN.replace('"category_id": 7', '"category_id": 8'), "which no category has"),
        ('{"images": ' + "[" * 200_000, "nested too deeply"),
        (json.dumps(CORNERS), r"\[x, y, width, height\]"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_unclear_files_are_refused_with_the_cause(tmp_path, text, cause):
    write_images(tmp_path, samples(4))
    with pytest.raises(InputError, match=cause):
        read(put(tmp_path / "export.json", text))

import json

import numpy as np
import pytest
from data_cli import shardline
from exported_data import as_frames, cvat_document, labelme_document, messages
from labelled_data import (
    HEIGHT,
    WIDTH,
    encoded,
    exif,
    found,
    pixel_boxes,
    put,
    read,
    sample_image,
    samples,
    write_images,
    write_voc,
)
from masked_data import (
    MASK_EXPORTERS,
    PARTS,
    PIXELS,
    POLYGONS,
    coco_rle,
    labelme_polygon,
    masks_by_image,
    write_coco_masks,
    write_label_studio_values,
)
from PIL import Image, ImageOps

from shardline.core.data.masks import WHOLE_IMAGE, Outline
from shardline.core.errors import InputError
from shardline.dataset.drawn_masks import inside_image, pixels_of
from shardline.dataset.formats.coco.segmentation import mask_of

ITEMS = samples(6)
SIZE = (HEIGHT, WIDTH)


def segmented(data, **settings):
    return read(data, task="segmentation", **settings)


def first_mask(dataset):
    [mask] = masks_by_image(dataset)["img0"]
    return mask


@pytest.mark.parametrize("name", MASK_EXPORTERS)
def test_each_format_gives_the_very_pixels_and_the_box_around_them(tmp_path, name):
    MASK_EXPORTERS[name](tmp_path, ITEMS)
    dataset = segmented(tmp_path)
    assert (dataset.task, dataset.masks) == ("segmentation", 6)
    assert np.array_equal(first_mask(dataset), PIXELS)
    assert pixel_boxes(dataset)["img1"] == [("dog", 4, 6, 50, 40)]
    assert not [finding for finding in dataset.findings if "mask" in finding.kind]


@pytest.mark.parametrize("name", sorted(MASK_EXPORTERS.keys() - {"labelstudio"}))
def test_by_default_it_is_detection_and_check_offers_the_masks(tmp_path, name):
    MASK_EXPORTERS[name](tmp_path, ITEMS)
    dataset = read(tmp_path)
    assert (dataset.task, dataset.masks) == ("detection", 6)
    assert all(example.instances.masks is None for example in dataset.examples)
    if name == "yolo":
        assert "--set data.task=segmentation" in " ".join(shardline("check", tmp_path).split())


def test_brush_masks_are_read_only_if_asked(tmp_path):
    MASK_EXPORTERS["labelstudio"](tmp_path, ITEMS)
    with pytest.raises(InputError, match=r"brush mask; data\.task=segmentation reads those"):
        read(tmp_path)


def test_label_studios_polygons_and_ellipses(tmp_path):
    polygon = {"points": (np.divide(PARTS[0], (WIDTH, HEIGHT)) * 100).tolist(), "polygonlabels": ["cat"]}
    ellipse = {"x": 50, "y": 50, "radiusX": 25, "radiusY": 25, "rotation": 0, "ellipselabels": ["dog"]}
    write_label_studio_values(tmp_path, ITEMS, lambda item: [polygon, ellipse])
    corner, oval = masks_by_image(segmented(tmp_path))["img0"]
    assert np.array_equal(corner, PIXELS & (np.arange(WIDTH) < 33))
    assert oval.sum() == pytest.approx(np.pi * 16 * 12, rel=0.02)


def test_labelmes_background_makes_a_hole_in_a_circle(tmp_path):
    write_images(tmp_path, ITEMS)
    circle = labelme_polygon("cat", [[30, 24], [30, 44]]) | {"shape_type": "circle"}
    hole = labelme_polygon("_background_", [[25, 20], [35, 20], [35, 30], [25, 30]])
    for item in ITEMS:
        put(tmp_path / f"{item.stem}.json", labelme_document(item, [circle, hole]))
    mask = first_mask(segmented(tmp_path))
    assert not mask[20:30, 25:35].any()
    assert mask.sum() == pytest.approx(np.pi * 400 - 100, rel=0.02)


def test_a_track_has_no_mask_between_key_frames_that_differ(tmp_path):
    write_images(tmp_path / "images", as_frames(ITEMS))
    ends = {0: 30, 2: 30, 3: 32, 5: 40}
    shapes = [f'<polygon frame="{frame}" outside="0" points="4,6;{x},6;4,40"/>' for frame, x in ends.items()]
    put(tmp_path / "annotations.xml", cvat_document([f'<track id="0" label="cat">{"".join(shapes)}</track>']))
    assert found(read(tmp_path, usual_task="segmentation"), "no_mask") == ["images/frame_000004.jpg"]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("segmentation", [POLYGONS, coco_rle(PIXELS)])
def test_a_mask_turns_with_its_photo(tmp_path, orientation, segmentation):
    write_coco_masks(tmp_path, ITEMS, segmentation)
    put(tmp_path / "img0.jpg", encoded(sample_image(0), exif=exif(orientation)))
    drawn = Image.open(put(tmp_path / ".mask", encoded(Image.fromarray(PIXELS), "PNG", exif=exif(orientation))))
    upright = np.asarray(ImageOps.exif_transpose(drawn))
    dataset = segmented(tmp_path)
    assert np.array_equal(first_mask(dataset), upright)
    rows, columns = np.nonzero(upright)
    assert pixel_boxes(dataset)["img0"] == [("cat", columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)]


def test_clipping_keeps_what_is_inside():
    random = np.random.default_rng(0)
    for _ in range(100):
        whole = Outline((tuple(random.uniform(-0.5, 1.5, 14).tolist()),))
        clipped = inside_image(whole, (1, 1), (100, 100))
        assert all(0 <= value <= 1 for polygon in clipped.polygons for value in polygon)
        expected = whole.within((-1, -1, 2, 2), (300, 300))[100:200, 100:200]
        assert (clipped.within(WHOLE_IMAGE, (100, 100)) != expected).mean() < 0.01


def test_compressed_run_lengths_are_read_as_pycocotools_writes_them():
    random = np.random.default_rng(0)
    for share in (0.0005, 0.02, 0.5, 0.999):
        pixels = random.random((90, 70)) < share
        assert np.array_equal(pixels_of(mask_of(coco_rle(pixels)), pixels.shape), pixels)


@pytest.mark.parametrize(
    "segmentation",
    [
        [[4, 6, 50, 40]],
        [[4, 6, 50, 40, 27, 23]],
        [[4, 6, 50, 6, 50, 40, 4]],
        [[4, 6, 50, 6, 1e300, 40]],
        [[4, 6, 50, 6, float("nan"), 40]],
        [[4, 6, 50, "a", 50, 40]],
        [[0.1, 0.1, 1.5, 0.1, 1.5, 1.5]],
        "polygon",
        {"size": [48, 64], "counts": coco_rle(PIXELS)["counts"][:-3]},
        {"size": [48, 64], "counts": "ooooooooooooooo"},
        {"size": [48, 64], "counts": [4000, -928]},
        {"size": [48, 64], "counts": [3072]},
        {"size": [10**6, 10**6], "counts": [1, 10**12 - 1]},
        {"counts": "a"},
        coco_rle(PIXELS.T),
    ],
    ids=str,
)
def test_an_object_whose_mask_is_damaged_keeps_its_box(tmp_path, segmentation):
    write_coco_masks(tmp_path, samples(10), first={"segmentation": segmentation})
    dataset = segmented(tmp_path)
    assert found(dataset, "unusable_mask") == found(dataset, "no_mask") == ["img0.jpg"]
    assert first_mask(dataset) is None
    assert pixel_boxes(dataset)["img0"] == [("cat", 4, 6, 50, 40)]


@pytest.mark.parametrize(
    ("fields", "kinds"),
    [
        ({"segmentation": [*POLYGONS, [1, 1, 2, 2]]}, ["empty_polygon"]),
        ({"bbox": [0, 0, 60, 45]}, ["box_off_mask"]),
        ({"bbox": None, "segmentation": coco_rle(PIXELS)}, []),
        ({"segmentation": coco_rle(PIXELS.repeat(2, 0).repeat(2, 1))}, []),
    ],
)
def test_what_is_repaired(tmp_path, fields, kinds):
    write_coco_masks(tmp_path, ITEMS, first=fields)
    dataset = segmented(tmp_path)
    assert [finding.kind for finding in dataset.findings if finding.file == "img0.jpg"] == kinds
    assert np.array_equal(first_mask(dataset), PIXELS)
    assert pixel_boxes(dataset)["img0"] == [("cat", 4, 6, 50, 40)]


def test_two_objects_may_share_a_box_and_keep_their_masks_when_classes_change(tmp_path):
    write_images(tmp_path, ITEMS)
    halves = [[[4, 6], [50, 6], [50, 40]], [[4, 6], [4, 40], [50, 40]]]
    shapes = [labelme_polygon("dog", PARTS[1]), *(labelme_polygon("cat", half) for half in [*halves, halves[0]])]
    for item in ITEMS:
        put(tmp_path / f"{item.stem}.json", labelme_document(item, shapes))
    put(tmp_path / "copy.jpg", (tmp_path / "img0.jpg").read_bytes())
    put(tmp_path / "copy.json", labelme_document(ITEMS[0]._replace(stem="copy"), shapes))
    dataset = segmented(tmp_path, classes={"dog": None, "cat": "pet"})
    upper, lower = masks_by_image(dataset)["img0"]
    assert (upper[8, 45], upper[38, 8], lower[8, 45], lower[38, 8]) == (True, False, False, True)
    assert messages(dataset, "duplicate") == ["is the same file as copy.jpg"]


def test_masks_are_needed_in_train_and_in_eval(tmp_path):
    write_voc(tmp_path / "train", ITEMS)
    with pytest.raises(InputError, match=r"no object of the data, read as voc, has a usable .* data\.task=detection"):
        segmented(tmp_path)
    assert read(tmp_path, usual_task="segmentation").task == "detection"
    write_coco_masks(tmp_path / "valid", samples(4, 10))
    with pytest.raises(InputError, match="no object of the train split"):
        segmented(tmp_path)


def test_the_format_with_the_masks_leads(tmp_path):
    write_voc(tmp_path, ITEMS)
    write_coco_masks(tmp_path, ITEMS)
    assert (read(tmp_path).format, segmented(tmp_path).format) == ("voc", "coco")


@pytest.mark.parametrize("choice", ["task", "usual_task"])
def test_data_with_masks_joins_data_without(tmp_path, choice):
    write_voc(tmp_path / "a", samples(2, 20))
    write_coco_masks(tmp_path / "b", samples(20))
    dataset = read(tmp_path / "a", more=[str(tmp_path / "b")], **{choice: "segmentation"})
    assert (dataset.task, dataset.masks) == ("segmentation", 20)
    assert np.array_equal(first_mask(dataset), PIXELS)


def convert(data, to, folder):
    return [
        loss["kind"] for loss in json.loads(shardline("convert", data, "--to", to, "--out", folder, "--json"))["lost"]
    ]


@pytest.mark.parametrize(("to", "lost"), [("coco", []), ("yolo", ["crowd", "bitmaps"])])
def test_convert_keeps_holes_and_parts(tmp_path, to, lost):
    holed = PIXELS.copy()
    holed[9:13, 8:20] = False
    write_coco_masks(tmp_path / "data", ITEMS, first={"segmentation": coco_rle(holed, False), "iscrowd": 1})
    assert convert(tmp_path / "data", to, tmp_path / "out") == lost
    masks = masks_by_image(segmented(tmp_path / "out"))
    assert np.array_equal(masks["img0"], [holed])
    assert np.array_equal(masks["img1"], [PIXELS])
    if to == "coco":
        written = [
            one for file in (tmp_path / "out").rglob("*.json") for one in json.loads(file.read_text())["annotations"]
        ]
        expected = [(POLYGONS, PIXELS.sum())] * 5 + [(coco_rle(holed), holed.sum())]
        assert [
            (one["segmentation"], one["area"]) for one in sorted(written, key=lambda one: one["iscrowd"])
        ] == expected


def test_convert_says_where_masks_are_lost(tmp_path):
    write_coco_masks(tmp_path / "data", ITEMS)
    assert convert(tmp_path / "data", "voc", tmp_path / "out") == ["masks"]

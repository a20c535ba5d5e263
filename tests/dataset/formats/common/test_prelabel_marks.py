import json

import numpy as np
import pytest
from labelled_data import HEIGHT, WIDTH, put, samples, write_images

from shardline.core.data.instances import Instances
from shardline.core.data.masks import BoxMask, mask_column
from shardline.core.data.sources import Source
from shardline.core.settings.data import DataSettings
from shardline.dataset.annotations import Findings, annotated_in_pixels
from shardline.dataset.files.data_files import DataFiles
from shardline.dataset.formats.common.mixing import read_labels
from shardline.dataset.formats.common.prelabel_marks import marks_of
from shardline.tools.data.convert_targets import TARGETS

BOX = (0.1, 0.1, 0.9, 0.8)
DISC = BoxMask(BOX, ((np.hypot(*np.mgrid[-14:14, -14:14]) < 11) * 255).astype(np.uint8).tobytes())
FOUND = Instances(np.array(["cat"], object), np.array([BOX]), np.float32([0.87654]), masks=mask_column([DISC]))


def prelabel(folder, guesses, to, task):
    write_images(folder, samples(len(guesses)))
    images = [annotated_in_pixels(f"img{n}.jpg", Source(""), own, (WIDTH, HEIGHT), 2) for n, own in enumerate(guesses)]
    for image in images:
        image.unchecked = True
    for name, content in (TARGETS[to].writer_for(task)(images, []) | {"a.prelabels": marks_of(images)}).items():
        put(folder / name, content)


def unchecked(folder, task):
    reading = read_labels(DataFiles(str(folder), DataSettings(task=task)), Findings()).reading
    return [image.unchecked for image in reading.images]


def test_an_outline_is_checked_once_a_point_inside_its_box_has_moved(tmp_path):
    prelabel(tmp_path, [FOUND, FOUND], "yolo", "segmentation")
    assert unchecked(tmp_path, "auto") == unchecked(tmp_path, "segmentation") == [True, True]
    put(tmp_path / "img1.txt", (tmp_path / "img1.txt").read_text().strip() + " 0.45 0.5\n")
    assert unchecked(tmp_path, "segmentation") == [True, False]


def test_a_list_of_labels_is_checked_once_any_has_changed(tmp_path):
    guesses = [["cat", "dog"], ["cat", "dog"], [], [], ["cat", "dog"], ["hen"]]
    prelabel(tmp_path, [Instances.of_classes(*own) for own in guesses], "csv", "multilabel")
    assert unchecked(tmp_path, "auto") == [True] * 6
    rows = (tmp_path / "labels.csv").read_text().splitlines()
    rows[1:4] = ["img0.jpg,dog;cat", "img1.jpg,cat;hen", "img2.jpg,cat"]
    put(tmp_path / "labels.csv", "\n".join(rows))
    assert unchecked(tmp_path, "auto") == [True, False, False, True, True, True]


def test_coco_gets_a_models_mask_as_polygons(tmp_path):
    prelabel(tmp_path, [FOUND], "coco", "segmentation")
    [annotation] = json.loads((tmp_path / "_annotations.coco.json").read_text())["annotations"]
    [polygon] = annotation["segmentation"]
    assert min(polygon[0::2]) == annotation["bbox"][0]
    assert annotation["area"] == pytest.approx(DISC.within((0, 0, 1, 1), (HEIGHT, WIDTH)).sum(), rel=0.03)


@pytest.mark.parametrize(
    ("to", "file", "text"),
    [
        ("coco", "_annotations.coco.json", '"score": 0.877}'),
        ("voc", "img0.xml", "<value>0.877</value>"),
        ("csv", "labels.csv", ",0.877\n"),
    ],
)
def test_a_guess_is_written_with_its_score(tmp_path, to, file, text):
    prelabel(tmp_path, [FOUND], to, "segmentation")
    assert text in (tmp_path / file).read_text()
    assert unchecked(tmp_path, "auto") == [True]

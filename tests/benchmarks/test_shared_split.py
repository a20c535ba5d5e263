import numpy as np
import pytest
from PIL import Image

from benchmarks.shared_split import score_predictions
from shardline.dataset.formats.voc import labelimg_xml


def test_a_peers_boxes_are_scored_by_class_name_with_x_first(tmp_path):
    rng = np.random.default_rng(0)
    for split in ("train", "valid"):
        (tmp_path / split).mkdir()
        for label in ("cat", "dog"):
            file = tmp_path / split / f"{label}.jpg"
            Image.fromarray(rng.integers(0, 256, (50, 100, 3), np.uint8)).save(file)
            file.with_suffix(".xml").write_bytes(labelimg_xml(file.name, (50, 100), [(label, (0.1, 0.5, 0.4, 0.9))]))
    predictions = {
        "valid/cat.jpg": {
            "labels": ["cat", "cat"],
            "scores": [0.1, 0.9],
            "boxes": [[0, 0, 1, 1], [0.5, 0.1, 0.9, 0.4]],
        },
        "valid/dog.jpg": {"labels": [], "scores": [], "boxes": []},
    }
    assert score_predictions(tmp_path, predictions)["AP50"] == pytest.approx(0.5)

"""What the server counts of its answers, and the images that it keeps."""

import base64
import errno
import os
import threading

import numpy as np
import pytest
from PIL import Image
from processes import eventually
from prometheus_client.parser import text_string_to_metric_families
from publishing import publish
from square_finder import encoded, square
from wary_finder import WaryFinder, at_night

import shardline
from shardline.tools.model.server import capture, tally
from shardline.tools.model.server.capture import BLOCK_BYTES, Capture
from shardline.tools.model.server.metrics import Metrics

PREDICT = "/v1/models/pets:predict"
NIGHT = encoded(at_night())
SCENES = [encoded(np.full((8, 8, 3), 30 * number, np.uint8)) for number in range(8)]


def series(client, name):
    """The values, by those of their labels in the order of the labels' names."""
    samples = [
        sample for family in text_string_to_metric_families(client.get("/metrics").text) for sample in family.samples
    ]
    return {
        tuple(dict(sorted(each.labels.items())).values()): each.value
        for each in samples
        if each.name == f"shardline_{name}_total"
    }


def contents(folder):
    return {path.read_bytes() for path in folder.iterdir()}


def capture_all(folder, images, budget=3 * BLOCK_BYTES):
    """One server's life. Returns how often each outcome came about."""
    metrics = Metrics()
    with Capture(str(folder), budget, metrics, print) as running:
        for image in images:
            running.offer(image)
    [family] = metrics.captures.collect()
    return {each.labels["outcome"]: each.value for each in family.samples if each.name.endswith("_total")}


def test_every_route_counts_and_keeps_the_unfamiliar_and_the_uncertain(start, tmp_path):
    client = start("classification", folder=tmp_path / "kept").client
    toss_up = encoded(square(None), "JPEG")
    client.post("/predict?min_score=1", encoded(square("blue")))
    client.post("/predict", toss_up)
    client.post(PREDICT, {"instances": 2 * [{"b64": base64.b64encode(NIGHT).decode()}]})
    client.post(PREDICT, {"instances": [at_night("blue").tolist()]})
    client.get("/health")
    assert [series(client, f"{kind}images") for kind in ("", "unfamiliar_", "uncertain_")] == [
        {("1",): count} for count in (5, 3, 1)
    ]
    assert series(client, "answers") == {("blue", "1"): 3, ("red", "1"): 2}
    eventually(lambda: series(client, "captures") == {("kept",): 3, ("repeat",): 1})
    assert client.metric("shardline_captured_bytes") == 3 * BLOCK_BYTES
    assert {toss_up, NIGHT} < contents(tmp_path / "kept")
    [from_pixels] = [path for path in (tmp_path / "kept").iterdir() if path.read_bytes() not in (toss_up, NIGHT)]
    np.testing.assert_array_equal(Image.open(from_pixels), at_night("blue"))
    assert len(shardline.Model(WaryFinder()).predict(tmp_path / "kept")) == 3


def test_the_series_are_bounded_and_take_any_class_name(start, root, monkeypatch):
    server = start('a"}\\ 1\n#')
    assert series(server.client, "answers") == {("blue", "1"): 0, ('a"}\\ 1\\n#', "1"): 0}
    assert series(server.client, "unfamiliar_images") == {}  # this model cannot tell
    monkeypatch.setattr(tally, "MOST_CLASSES", 1)
    for model in ("detection", "segmentation"):
        publish(root, model)
        server.versions.refresh()
        server.client.post("/predict", NIGHT)
    expected = {(label, version): count for version in "23" for label, count in (("blue", 0), ("(others)", 1))}
    assert series(server.client, "answers") == expected


def test_the_oldest_make_room_within_a_budget_that_outlasts_the_server(tmp_path):
    assert capture_all(tmp_path, SCENES[:4]) == {"kept": 4, "deleted": 1}
    assert contents(tmp_path) == set(SCENES[1:4])
    for path in tmp_path.iterdir():  # a disk's clock may be too coarse to tell them apart
        os.utime(path, 2 * (SCENES.index(path.read_bytes()),))
    large = encoded(square(height=128), "BMP")
    assert capture_all(tmp_path, [SCENES[3], large, SCENES[4]]) == {
        "repeat": 1,
        "too_large": 1,
        "kept": 1,
        "deleted": 1,
    }
    assert contents(tmp_path) == set(SCENES[2:5])


def test_only_its_own_untouched_files_are_ever_deleted(tmp_path):
    capture_all(tmp_path, SCENES[:3])
    edited, labelled, plain = sorted(tmp_path.iterdir())
    edited.write_bytes(b"edited")
    labelled.with_suffix(".xml").write_bytes(b"label")
    (tmp_path / "mine.png").write_bytes(b"mine")
    (tmp_path / f".{32 * 'a'}.partial").write_bytes(b"another program's")
    theirs = contents(tmp_path) - {plain.read_bytes()}
    (tmp_path / f".{plain.name}.partial").write_bytes(b"left by a killed server")
    capture_all(tmp_path, SCENES[3:])
    assert contents(tmp_path) == theirs | set(SCENES[5:])


def test_a_still_camera_is_kept_again_only_when_something_enters_or_after_a_while(tmp_path, monkeypatch):
    noise = np.random.default_rng(0).normal(0, 8, (12, 240, 320, 3))
    frames = (square(height=240, width=320) + noise).clip(0, 255).astype(np.uint8)
    frames[6:, 200:212, 300:312] = 0
    files = [encoded(frame, "JPEG") for frame in frames]
    assert capture_all(tmp_path / "now", files, 10**7) == {"kept": 2, "repeat": 10}
    monkeypatch.setattr(capture, "SCENE_SECONDS", 0)
    assert capture_all(tmp_path / "later", files, 10**7) == {"kept": 12}


def test_a_slow_and_then_full_disk_fails_no_request_and_leaves_no_part_of_a_file(start, tmp_path, monkeypatch):
    woken = threading.Event()

    def stall_and_fail(_):
        woken.wait()
        raise OSError(errno.ENOSPC, "No space left on device")

    server = start("detection", folder=tmp_path / "kept")
    with monkeypatch.context() as patch:
        patch.setattr(capture, "WAITING_BYTES", 2 * BLOCK_BYTES)
        patch.setattr(os, "fsync", stall_and_fail)
        assert [server.client.post("/predict", NIGHT).status for _ in range(5)] == 5 * [200]
        woken.set()
        eventually(lambda: series(server.client, "captures") == {("busy",): 3, ("failed",): 2})
    assert contents(tmp_path / "kept") == set()
    assert ["No space left" in note for note in server.notes] == [True]
    server.client.post("/predict", NIGHT)
    eventually(lambda: ("kept",) in series(server.client, "captures"))
    assert contents(tmp_path / "kept") == {NIGHT}


def test_a_folder_that_cannot_be_used_is_refused_before_the_model_loads(tmp_path):
    (tmp_path / "file").touch()
    for folder, cause in [(tmp_path / "file", "cannot write to this folder"), ("s3://bucket/kept", "only on a disk")]:
        with pytest.raises(shardline.InputError, match=cause):
            shardline.serve(tmp_path / "no model", port=0, capture=folder)

import json

import command
import pytest
from data_cli import shardline
from labelled_data import Sample, pixel_boxes, put, read, records_in, samples, write_images, write_voc

from shardline.core.errors import InputError


@pytest.fixture
def data(tmp_path):
    write_voc(tmp_path / "data/train", samples(9))
    write_voc(tmp_path / "data/val", samples(3, 9))
    return tmp_path / "data"


def test_check_prints_one_json_object_and_writes_nothing(data, monkeypatch):
    monkeypatch.chdir(data.parent)
    before = sorted(data.parent.rglob("*"))
    summary = json.loads(shardline("check", "data", "--json"))
    assert summary["task"] == "detection"
    assert summary["classes"] == ["cat", "dog"]
    assert summary["splits"] == {"train": 9, "eval": 3}
    assert sorted(data.parent.rglob("*")) == before


def test_labels_and_names_stay_text_in_the_terminal_and_the_sheet(data):
    label = "[red]<script>x</script>"
    write_voc(data / "train", [Sample("<img src=x>", 50, [(label, 1, 1, 99, 20)])])
    write_images(data, [Sample("\x1b[2J", 51, [])])
    printed = shardline("check", data, "--sheet", data.parent / "sheet.html")
    assert label in printed
    assert "Repaired: box past edge (1)" in printed
    assert "\x1b[2J" not in printed
    page = (data.parent / "sheet.html").read_text()
    assert "<script>" not in page
    assert "<img src=x>" not in page
    assert "&lt;script&gt;" in page
    assert page.count('class="box"') == 13


def test_a_label_that_the_locale_cannot_show_is_printed_as_escapes(data, monkeypatch):
    write_voc(data / "train", [Sample("third", 50, [("猫", 1, 1, 20, 20)])])
    monkeypatch.setenv("LC_ALL", "C")
    monkeypatch.setenv("PYTHONUTF8", "0")
    assert r"\u732b" in command.shardline("check", data).stdout


def test_records_keep_the_users_ids_and_read_back_the_same(data, tmp_path):
    label_map = put(tmp_path / "map.pbtxt", "item { id: 7 name: 'cat' } item { id: 3 name: 'dog' }")
    shardline("records", data, "--out", tmp_path / "out", "--set", f"data.label_map={label_map}")
    records = records_in(tmp_path.glob("out/Split-*/*.tfrecord"))
    classes = {(record["image/object/class/label"][0], record["image/object/class/text"][0]) for record in records}
    assert classes == {(7, b"cat"), (3, b"dog")}
    again = read(tmp_path / "out")
    assert pixel_boxes(again) == pixel_boxes(read(data))
    assert again.summary().splits == {"train": 9, "eval": 3}


def test_records_again_with_fewer_shards_removes_only_stale_shards(data):
    out = data / "records"
    shardline("records", data, "--out", out, "--shards", 3)
    put(out / "Split-train/mine.tfrecord", b"")
    put(out / "Split-test/data-00000-of-00001.tfrecord", b"")
    shardline("records", data, "--out", out, "--shards", 1, "--set", "model.image_size=32")
    assert sorted(str(path.relative_to(out)) for path in out.glob("*/*")) == [
        "Split-eval/data-00000-of-00001.tfrecord",
        "Split-test/data-00000-of-00001.tfrecord",
        "Split-train/data-00000-of-00001.tfrecord",
        "Split-train/mine.tfrecord",
    ]
    assert {record["image/width"][0] for record in records_in(out.glob("*/*"))} == {32}


def test_records_refuse_the_data_folder_and_a_file_as_output(data):
    for out, cause in (
        (data, "data folder"),
        (data / "val", "data folder"),
        (data / "val/img9.xml/records", "not a folder"),
    ):
        with pytest.raises(InputError, match=cause):
            shardline("records", data, "--out", out)

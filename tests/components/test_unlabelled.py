"""Which images of `data.unlabelled` reach a student."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from networks import notes, run_stages
from PIL import Image

import shardline
from shardline.components.base.parameters import require_reachable
from shardline.core.errors import InputError
from shardline.core.settings.loading import load_settings
from shardline.store.root import Root


def write_photo(file, seed):
    file.parent.mkdir(parents=True, exist_ok=True)
    cells = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)
    Image.fromarray(cells).resize((160, 120), Image.Resampling.BICUBIC).save(file, quality=95)


@pytest.fixture
def data(tmp_path):
    for number in range(30):
        split = ("train", "val", "test")[number % 3]
        write_photo(tmp_path / "data" / split / "ab"[number % 2] / f"p{number * 7919 % 1000}x.jpg", number)
    return tmp_path / "data"


def read(data, unlabelled, **settings):
    settings = {"preset": "small", "data.unlabelled": unlabelled} | settings
    request, done = run_stages(data, data.parent / "root", settings, until="example_gen")
    examples = done["example_gen"]
    return examples, [example.name for example in examples.load_unlabelled(request.root)], notes(request, "example_gen")


def test_no_held_out_image_gets_through_in_any_form(data, tmp_path):
    more = tmp_path / "more"
    for seed in range(100, 104):
        write_photo(more / f"new-{'abcd'[seed % 4]}.jpg", seed)
    for split in ("val", "test"):
        copied, shrunk, converted, moved, *_ = sorted((data / split).rglob("*.jpg"))
        shutil.copy(copied, more / f"{split}-copied.jpg")
        Image.open(shrunk).resize((100, 75)).save(more / f"{split}-shrunk.jpg", quality=50)
        Image.open(converted).save(more / f"{split}-converted.png")
        Image.open(moved).crop((4, 3, 160, 120)).save(more / f"{split}-next-frame.jpg")
    (more / "broken.jpg").write_bytes(b"no image")
    _, names, said = read(data, more)
    assert names == ["new-a.jpg", "new-b.jpg", "new-c.jpg", "new-d.jpg"]
    assert "4 unlabelled images; left out: 1 unreadable" in said


def test_the_data_itself_adds_nothing(data):
    examples, names, said = read(data, data)
    assert (examples.summary.images, names) == (30, [])
    assert "30 among the labelled ones" in said


def test_a_folder_inside_the_data_is_no_class_and_leaves_the_teachers_data_as_it_was(data):
    before, _, _ = read(data, None)
    write_photo(data / "train/later/new.jpg", 100)
    after, names, _ = read(data, data / "train/later")
    assert names == ["new.jpg"]
    assert after.fingerprint == before.fingerprint
    write_photo(data / "train/later/new.jpg", 101)
    changed, _, _ = read(data, data / "train/later")
    assert len({before.unlabelled, after.unlabelled, changed.unlabelled}) == 3


def test_a_held_out_group_stays_out(tmp_path):
    for number in range(40):
        write_photo(tmp_path / "data" / "ab"[number % 2] / f"person{number // 4}_{number}.jpg", number)
    for person in range(11):
        write_photo(tmp_path / "more" / f"person{person}_99.jpg", 100 + person)
    examples, names, _ = read(tmp_path / "data", tmp_path / "more", **{"data.group_by": r"^(person\d+)_"})
    trained = examples.load(Root(str(tmp_path / "root"))).split("train")
    expected = {Path(example.name).name.partition("_")[0] for example in trained} | {"person10"}
    assert len(expected) < 11
    assert {name.partition("_")[0] for name in names} == expected


def test_mistakes_are_named(data, tmp_path):
    with pytest.raises(InputError, match=r"no such file or folder.*data\.unlabelled"):
        read(data, tmp_path / "more")
    (tmp_path / "more").mkdir()
    with pytest.raises(InputError, match=r"no images in it.*data\.unlabelled"):
        read(data, tmp_path / "more")
    assert "only --preset small learns from it" in read(data, tmp_path / "more", preset="fast")[2]
    with pytest.raises(InputError, match=r"data\.unlabelled .* pods cannot reach"):
        require_reachable(
            "gs://bucket/data", "gs://bucket/root", load_settings(None, {"data.unlabelled": tmp_path / "more"})
        )
    with pytest.raises(InputError, match=r"train\.backbone should be auto"):
        load_settings(None, {"preset": "small", "train.backbone": "frozen"})


def test_check_does_not_take_them_for_a_class_where_they_lie_inside_the_data(data):
    for seed in range(100, 104):
        write_photo(data / "train" / "more" / f"{seed}.jpg", seed)
    assert "more" in str(shardline.check(data).to_dict()["classes"])
    assert "more" not in str(
        shardline.check(data, settings={"data.unlabelled": str(data / "train/more")}).to_dict()["classes"]
    )

"""What ExampleGen and Transform notice, redo and refuse as the data under one name changes."""

import json
import os
import shutil
from collections import Counter
from pathlib import Path

import pytest
from labelled_data import encoded, picture, samples, write_voc
from networks import notes, run_stages
from PIL import Image
from publishing import publish

from shardline.core.errors import InputError


@pytest.fixture
def home(tmp_path):
    write_voc(tmp_path / "data", samples(100))
    return tmp_path


def prepare(home, settings=None, until="transform", root="root"):
    return run_stages(home / "data", home / root, settings or {}, until)


def sides(home, settings=None, root="root"):
    request, done = prepare(home, settings, "example_gen", root)
    return {example.name: example.split for example in done["example_gen"].load(request.root).examples}


def rewrite_unseen(path, content):
    """With the same size and time, as some sync tools leave a file."""
    before = path.stat()
    path.write_bytes(content.ljust(before.st_size, b"\0"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


def test_only_new_pictures_are_resized_and_every_change_is_noticed(home):
    records = [prepare(home)[1]["transform"]]
    assert prepare(home, {"train.steps": 5, "augment.flip": False})[1]["transform"] == records[0]
    write_voc(home / "data", samples(1, 100))
    records.append(prepare(home)[1]["transform"])
    rewrite_unseen(home / "data/img0.jpg", encoded(picture(500), quality=10))
    records.append(prepare(home)[1]["transform"])
    labels = next(path for path in (home / "data").glob("*.xml") if b">cat<" in path.read_bytes())
    rewrite_unseen(labels, labels.read_bytes().replace(b">cat<", b">dog<"))
    records.append(prepare(home)[1]["transform"])
    assert [each.resized for each in records] == [100, 1, 1, 0]
    assert len({each.key for each in records}) == 4


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("pattern", "harm", "word"),
    [
        ("Split-train/*", flip_a_bit, "damaged"),
        ("Split-eval/*", Path.unlink, "missing"),
        ("manifest.json", lambda path: path.write_bytes(b""), "damaged"),
    ],
)
def test_a_damaged_artifact_is_named_and_rebuilt(home, pattern, harm, word):
    request, done = prepare(home)
    [victim] = Path(done["transform"].path(request.root)).glob(pattern)
    harm(victim)
    flip_a_bit(next(home.glob("root/cache/resized/*/*.jpg")))
    request, again = prepare(home)
    assert f"{victim} is {word}" in notes(request, "transform")
    assert (again["transform"].files, again["transform"].resized) == (done["transform"].files, 1)


def test_an_artifact_from_a_newer_shardline_is_refused_and_left_alone(home):
    request, done = prepare(home)
    manifest = Path(done["transform"].path(request.root, "manifest.json"))
    manifest.write_text(newer := json.dumps({"format_version": 2, "all else": "has changed"}))
    with pytest.raises(InputError, match=r"manifest\.json: it has format version 2.*Upgrade"):
        prepare(home)
    assert manifest.read_text() == newer


def test_an_image_keeps_its_split_when_saved_anew_renamed_or_joined_by_a_near_copy(home):
    before = sides(home)
    for number in range(100):
        image, labels = (home / f"data/img{number}.{ending}" for ending in ("jpg", "xml"))
        if number % 3 == 0:
            Image.open(image).save(image, quality=80)
        else:
            Image.open(image).save(home / f"data/copy{number}.jpg", quality=80)
            (home / f"data/copy{number}.xml").write_text(labels.read_text().replace("img", "copy"))
    after = sides(home)
    assert after == {name: before[name.replace("copy", "img")] for name in after}
    assert after != sides(home, root="forgetful")


def test_grouping_asks_for_a_new_split(home):
    sides(home)
    grouped = sides(home, {"data.group_by": r"(\d)\.jpg"})
    assert len({(name[-5], split) for name, split in grouped.items()}) == 10


def test_losing_every_eval_image_still_leaves_a_split(home):
    for name in (name for name, split in sides(home).items() if split == "eval"):
        (home / "data" / name).unlink()
        (home / "data" / name).with_suffix(".xml").unlink()
    assert set(sides(home).values()) == {"train", "eval"}


def served(home):
    request, done = prepare(home, until="example_gen")
    examples = done["example_gen"]
    publish(request.root, "first", name="data", labels=examples.labels, images=100, counts=examples.counts)
    return examples


def test_a_half_finished_copy_is_refused_before_any_training(home):
    served(home)
    shutil.rmtree(home / "data")
    write_voc(home / "data", samples(70))
    with pytest.raises(InputError, match=r"shrunk from 100 to 70 since version 1.*gate\.max_shrink"):
        prepare(home)
    assert Counter(sides(home, {"gate.max_shrink": 1}).values()).total() == 70


def test_a_class_that_has_gone_is_refused_unless_it_was_rare(home):
    cats = served(home).counts["cat"]
    for path in (home / "data").glob("*.xml"):
        path.write_text(path.read_text().replace(">cat<", ">dog<"))
    with pytest.raises(InputError, match=f"the class 'cat' has shrunk from {cats} to 0"):
        prepare(home)
    assert "cat" not in prepare(home, {"gate.min_count": cats + 1}, "example_gen")[1]["example_gen"].counts


def test_a_label_map_may_not_move_a_served_id(home):
    assert served(home).labels == {1: "cat", 2: "dog"}
    (home / "data/label_map.pbtxt").write_text('item { id: 1 name: "dog" } item { id: 2 name: "cat" }')
    with pytest.raises(InputError, match="'dog' has id 1, but has been served as 2"):
        prepare(home)

"""What ExampleGen and Transform notice, redo and refuse as the data under one name changes."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from labelled_data import encoded, sample_image, samples, write_voc
from networks import notes, run_stages
from PIL import Image
from publishing import publish

from shardline.core.data import spool
from shardline.core.errors import InputError
from shardline.core.storage.stored import FORMAT_VERSION


@pytest.fixture
def home(tmp_path):
    write_voc(tmp_path / "data", samples(100))
    return tmp_path


def prepare(home, settings=None, until="transform", root="root"):
    return run_stages(home / "data", home / root, settings or {}, until)


def records(home, settings=None):
    _, done = prepare(home, settings)
    return done["transform"]


def splits(home, settings=None, root="root"):
    """Each image's split, by its name."""
    request, done = prepare(home, settings, "example_gen", root)
    return {example.name: example.split for example in done["example_gen"].load(request.root).examples}


def rewrite_unseen(path, content):
    """Change a file but keep its size and time, as some sync tools do."""
    before = path.stat()
    path.write_bytes(content.ljust(before.st_size, b"\0"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


def test_only_new_images_are_resized_and_every_change_is_noticed(home):
    history = [records(home)]
    assert records(home, {"train.steps": 5, "augment.flip": False}) == history[0]
    write_voc(home / "data", samples(1, 100))
    history.append(records(home))
    rewrite_unseen(home / "data/img0.jpg", encoded(sample_image(500), quality=10))
    history.append(records(home))
    labels = next(path for path in (home / "data").glob("*.xml") if b">cat<" in path.read_bytes())
    rewrite_unseen(labels, labels.read_bytes().replace(b">cat<", b">dog<"))
    history.append(records(home))
    assert [manifest.resized for manifest in history] == [100, 1, 1, 0]
    assert len({manifest.key for manifest in history}) == 4


def test_examples_that_are_too_many_for_memory_give_the_same_records(home, monkeypatch):
    in_memory = records(home)
    monkeypatch.setattr(spool, "MOST_IN_A_LIST", 10)
    _, done = prepare(home, root="other root")
    assert done["transform"].model_dump(exclude={"seconds"}) == in_memory.model_dump(exclude={"seconds"})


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
    [damaged] = Path(done["transform"].path(request.root)).glob(pattern)
    harm(damaged)
    flip_a_bit(next(home.glob("root/cache/resized/*/*.jpg")))
    request, again = prepare(home)
    assert f"{damaged} is {word}" in notes(request, "transform")
    assert (again["transform"].files, again["transform"].resized) == (done["transform"].files, 1)


def test_an_artifact_from_a_newer_shardline_is_refused_and_left_alone(home):
    request, done = prepare(home)
    manifest = Path(done["transform"].path(request.root, "manifest.json"))
    newer = json.dumps({"format_version": FORMAT_VERSION + 1, "all else": "has changed"})
    manifest.write_text(newer)
    with pytest.raises(InputError, match=rf"manifest\.json: it has format version {FORMAT_VERSION + 1}.*Upgrade"):
        prepare(home)
    assert manifest.read_text() == newer


def test_an_image_keeps_its_split_when_saved_anew_renamed_or_joined_by_a_near_copy(home):
    before = splits(home)
    for number in range(100):
        image = home / f"data/img{number}.jpg"
        labels = image.with_suffix(".xml")
        if number % 3 == 0:
            Image.open(image).save(image, quality=80)
        else:
            Image.open(image).save(home / f"data/copy{number}.jpg", quality=80)
            (home / f"data/copy{number}.xml").write_text(labels.read_text().replace("img", "copy"))
    after = splits(home)
    assert after == {name: before[name.replace("copy", "img")] for name in after}
    assert after != splits(home, root="forgetful")


@pytest.mark.parametrize(("suffix", "size"), [(".png", (64, 48)), (".jpg", (128, 96))])
def test_an_image_keeps_its_split_when_converted_and_renamed_at_once(home, suffix, size):
    before = splits(home)
    for number in range(100):
        image = home / f"data/img{number}.jpg"
        Image.open(image).resize(size).save(home / f"data/new{number}{suffix}", quality=85)
        labels = image.with_suffix(".xml").rename(home / f"data/new{number}.xml")
        labels.write_text(re.sub("<size>.*</size>", "", labels.read_text()))
        image.unlink()
    expected = {name.replace("img", "new").replace(".jpg", suffix): split for name, split in before.items()}
    assert splits(home) == expected != splits(home, root="forgetful")


def test_corrected_prelabels_are_learned_and_a_held_out_image_never_comes_to_train(home):
    before = splits(home)
    held_out = min(name for name, split in before.items() if split == "eval")
    write_voc(home / "data", samples(300, 100))
    for file in [*(f"img{number}.xml" for number in range(150, 400)), held_out.replace(".jpg", ".xml")]:
        path = home / "data" / file
        path.write_text(path.read_text().replace("<annotation", '<annotation prelabelled="shardline"'))
    after = splits(home)
    assert held_out not in after
    assert [after[f"img{number}.jpg"] for number in range(100, 150)].count("eval") == 11
    write_voc(home / "data", samples(100))
    assert splits(home)[held_out] == "eval"


def test_classes_that_differ_in_case_are_counted_apart(home):
    letters = [item._replace(boxes=[("a" if item.seed % 4 else "A", 4, 6, 30, 40)]) for item in samples(100)]
    write_voc(home / "data", letters)
    request, done = prepare(home, until="example_gen")
    examples = done["example_gen"]
    assert examples.counts == {"A": 25, "a": 75}
    publish(request.root, "model", request.name, labels=examples.labels, images=100, counts=examples.counts)
    assert prepare(home, until="example_gen")[1]["example_gen"].labels == {1: "A", 2: "a"}
    write_voc(home / "data", [item._replace(boxes=[("a", 4, 6, 30, 40)]) for item in letters[:60]])
    with pytest.raises(InputError, match="the class 'A' has shrunk from 25 to 10"):
        prepare(home, until="example_gen")


def test_grouping_asks_for_a_new_split(home):
    splits(home)
    grouped = splits(home, {"data.group_by": r"(\d)\.jpg"})
    last_digits_and_splits = {(Path(name).stem[-1], split) for name, split in grouped.items()}
    assert len(last_digits_and_splits) == 10


def test_losing_every_eval_image_still_leaves_a_split(home):
    held_out = [name for name, split in splits(home).items() if split == "eval"]
    for name in held_out:
        (home / "data" / name).unlink()
        (home / "data" / name).with_suffix(".xml").unlink()
    assert set(splits(home).values()) == {"train", "eval"}


def publish_version(home):
    """Publish a version of the data as it is, and return ExampleGen's manifest."""
    request, done = prepare(home, until="example_gen")
    examples = done["example_gen"]
    publish(request.root, "first", name="data", labels=examples.labels, images=100, counts=examples.counts)
    return examples


def test_a_half_finished_copy_is_refused_before_any_training(home):
    publish_version(home)
    shutil.rmtree(home / "data")
    write_voc(home / "data", samples(70))
    with pytest.raises(InputError, match=r"shrunk from 100 to 70 since version 1.*gate\.max_shrink"):
        prepare(home)
    assert len(splits(home, {"gate.max_shrink": 1})) == 70


def test_a_class_that_has_gone_is_refused_unless_it_was_rare(home):
    cats = publish_version(home).counts["cat"]
    for path in (home / "data").glob("*.xml"):
        path.write_text(path.read_text().replace(">cat<", ">dog<"))
    with pytest.raises(InputError, match=f"the class 'cat' has shrunk from {cats} to 0"):
        prepare(home)
    _, done = prepare(home, {"gate.min_count": cats + 1}, until="example_gen")
    assert "cat" not in done["example_gen"].counts


def test_a_label_map_may_not_move_a_served_id(home):
    assert publish_version(home).labels == {1: "cat", 2: "dog"}
    (home / "data/label_map.pbtxt").write_text('item { id: 1 name: "dog" } item { id: 2 name: "cat" }')
    with pytest.raises(InputError, match="'dog' has id 1, but has been served as 2"):
        prepare(home)

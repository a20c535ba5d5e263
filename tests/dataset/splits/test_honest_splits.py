"""Data made of frames gets a split that keeps its scenes apart, or a finding that says why the score will not hold."""

import json

import pytest
from data_cli import shardline
from frames import film, hand_held, real_photos, textured_photo, webcam, write_frames
from labelled_data import read, samples, sides, write_voc
from networks import run_stages

from shardline.core.data.dataset import scene_numbers
from shardline.core.errors import InputError
from shardline.core.settings.loading import load_settings


def takes_of(scenes, length=10):
    photos = {"cat": map(textured_photo, range(scenes)), "dog": map(textured_photo, range(100, 100 + scenes))}
    return film(photos, length)


def messages(dataset, kind):
    return [finding.message for finding in dataset.findings if finding.kind == kind]


def divided_takes(dataset, takes):
    takes_and_sides = {(takes[stem], side) for stem, side in sides(dataset).items()}
    return len(takes_and_sides) - len(set(takes.values()))


@pytest.mark.parametrize(("task", "numbered"), [("classification", False), ("detection", True)])
def test_enough_scenes_are_kept_apart_without_a_finding(tmp_path, task, numbered):
    takes = write_frames(tmp_path, takes_of(5, length=8), task, numbered)
    dataset = read(tmp_path)
    assert divided_takes(dataset, takes) == 0
    assert list(dataset.class_counts()["eval"].values()) == [8, 8]
    assert scene_numbers(dataset.split("eval")).count(0) == 8
    assert dataset.findings == []


@pytest.mark.parametrize("task", ["classification", "detection"])
def test_one_scene_a_class_still_trains_every_class_and_is_reported(tmp_path, task):
    write_frames(tmp_path, takes_of(1, length=20), task)
    dataset = read(tmp_path)
    [message] = messages(dataset, "similar_scenes")
    assert message.startswith("The score will not hold for new scenes: in 'cat', 'dog', 8 of the 8 held-out images")
    assert "Collect" in message
    assert list(dataset.class_counts()["train"].values()) == [16, 16]


def test_two_scenes_a_class_are_kept_apart_and_reported(tmp_path):
    takes = write_frames(tmp_path, takes_of(2))
    dataset = read(tmp_path)
    assert divided_takes(dataset, takes) == 0
    assert "fewer than 5 scenes" in messages(dataset, "similar_scenes")[0]
    assert "20 of the 40 images (50%), where data.eval_share asks for 20%" in messages(dataset, "uneven_split")[0]
    assert "similar scenes" in shardline("check", tmp_path)


def test_an_own_split_that_divides_scenes_is_kept_and_reported(tmp_path):
    frames = takes_of(6, length=4)
    write_frames(tmp_path / "val", frames[::4])
    write_frames(tmp_path / "train", [frame for number, frame in enumerate(frames) if number % 4])
    dataset = read(tmp_path, test_share=0.1)
    assert dataset.summary().splits == {"train": 36, "eval": 12}
    assert "12 of the 12 held-out images" in messages(dataset, "similar_scenes")[0]
    assert messages(dataset, "unused_shares")


def test_the_evaluator_is_given_the_scenes_or_groups_of_an_own_split(tmp_path):
    write_voc(tmp_path / "data/train", samples(4, 0, "ana_{}"))
    write_voc(tmp_path / "data/val", samples(2, 4, "bo_{}") + samples(3, 6, "cy_{}"))

    def held_out_scenes(settings):
        request, done = run_stages(tmp_path / "data", tmp_path / "root", settings, "example_gen")
        return scene_numbers(done["example_gen"].load(request.root).split("eval")), done["example_gen"].fingerprint

    alone, fingerprint = held_out_scenes({})
    assert alone == [0, 1, 2, 3, 4]
    assert held_out_scenes({"data.group_by": "^[a-z]+"}) == ([0, 0, 1, 1, 1], fingerprint)


def test_classes_that_each_lie_in_one_group_are_refused(tmp_path):
    write_voc(tmp_path, samples(8, stem="ana_{}")[::2] + samples(8, stem="bo_{}")[1::2])
    with pytest.raises(InputError, match="each class is in one group only"):
        read(tmp_path, group_by="^[a-z]+")


def test_a_name_keeps_its_three_splits_until_the_shares_change(tmp_path):
    def split(settings):
        request, done = run_stages(tmp_path / "data", tmp_path / "root", settings, "example_gen")
        return done["example_gen"].load(request.root)

    shares = {"data.eval_share": 0.3, "data.test_share": 0.1}
    write_voc(tmp_path / "data", samples(20))
    first = split(shares)
    assert first.split_origin == "60/30/10 by content hash"
    write_voc(tmp_path / "data", samples(60))
    second = split(shares)
    assert sides(first).items() <= sides(second).items()
    assert second.summary().splits == {"train": 36, "eval": 18, "test": 6}
    assert split({}).summary().splits == {"train": 48, "eval": 12}


@pytest.mark.parametrize("shares", [{"data.eval_share": 0}, {"data.test_share": 20}, {"data.test_share": 0.8}])
def test_shares_that_leave_a_split_empty_are_refused(shares):
    with pytest.raises(InputError, match="_share"):
        load_settings(None, shares)


def test_equal_files_with_other_boxes_are_a_conflict(tmp_path):
    [original] = samples(1)
    write_voc(tmp_path / "train", [original, *samples(2, 1)])
    write_voc(tmp_path / "train", [original._replace(stem="rounded", boxes=[("cat", 5, 6, 30, 40)])])
    write_voc(tmp_path / "train", [original._replace(stem="moved", boxes=[("cat", 20, 6, 46, 40)])])
    write_voc(tmp_path / "val", [original._replace(stem="more", boxes=[*original.boxes, ("cat", 40, 6, 60, 40)])])
    assert {finding.file: finding.message for finding in read(tmp_path).findings if finding.kind == "duplicate"} == {
        "train/rounded.jpg": "is the same file as train/img0.jpg",
        "train/moved.jpg": "is the same file as train/img0.jpg, with other labels: the boxes differ",
        "val/more.jpg": "is the same file as train/img0.jpg, with other labels: the boxes differ",
    }


@pytest.mark.heavy
@pytest.mark.parametrize("task", ["classification", "detection"])
@pytest.mark.parametrize("numbered", [True, False])
@pytest.mark.parametrize("one_background", [False, True])
@pytest.mark.parametrize("scenes", [1, 3, 6])
def test_frames_of_real_photos_are_kept_apart_or_reported(tmp_path, real_data, task, numbered, one_background, scenes):
    folders = ("raccoon/train", "trashnet/glass", "sign_digits/2")
    photos = {folder.partition("/")[0]: real_photos(real_data / folder, scenes) for folder in folders}
    camera = webcam(*real_photos(real_data / "cones_yolo/train/images", 1)) if one_background else hand_held
    takes = write_frames(tmp_path, film(photos, 12, camera), task, numbered)
    dataset = read(tmp_path)
    assert len(dataset.class_counts()["train"]) == len(dataset.class_counts()["eval"]) == 3
    if scenes < 5:
        assert messages(dataset, "similar_scenes")
    if not messages(dataset, "similar_scenes") or (scenes > 1 and not one_background):
        assert divided_takes(dataset, takes) == 0


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["bccd", "raccoon", "sign_digits"])
def test_photos_of_one_kind_are_not_taken_for_few_scenes(real_data, name):
    findings = json.loads(shardline("check", real_data / name, "--json"))["findings"]
    assert {finding["kind"] for finding in findings}.isdisjoint({"similar_scenes", "uneven_split"})

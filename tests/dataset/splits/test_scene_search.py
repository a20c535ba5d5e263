"""Which images are taken for one scene."""

import numpy as np
import pytest
from frames import film, hand_held, real_photos, stems, textured_photo
from labelled_data import sample_image
from PIL import Image, ImageDraw, ImageOps

from shardline.core.data.dataset import Example
from shardline.core.data.instances import Instances
from shardline.core.data.sources import Source
from shardline.core.progress import Progress
from shardline.dataset.annotations import Findings
from shardline.dataset.checks.duplicates import NearCopies
from shardline.dataset.checks.thumbnails import make_thumbnail
from shardline.dataset.splits import batching
from shardline.dataset.splits.name_links import run_and_number
from shardline.dataset.splits.scene_search import find_scenes


def scenes_of(images, numbered=False, labels=None):
    """Each scene as a list of positions."""
    labels = labels or [0] * len(images)
    examples = [
        Example(f"{stem}.jpg", Source(""), stem, 1, 1, "", Instances.of_classes(label))
        for stem, label in zip(stems(len(images), numbered), labels, strict=True)
    ]
    thumbnails = [make_thumbnail(image) for image in images]
    numbers = find_scenes(examples, thumbnails, NearCopies(thumbnails), None, Findings(), Progress()).numbers
    return [[image for image, number in enumerate(numbers) if number == scene] for scene in sorted(set(numbers))]


def in_takes_of(length, count):
    return np.arange(length * count).reshape(count, length).tolist()


@pytest.mark.parametrize("numbered", [True, False])
def test_each_take_is_one_scene(numbered):
    frames = film({"cat": map(textured_photo, range(6))}, 10)
    assert scenes_of([frame.image for frame in frames], numbered) == in_takes_of(10, 6)


@pytest.mark.parametrize("folder", ["raccoon/train", "trashnet/paper", "bccd/JPEGImages", "sign_digits/5"])
def test_each_take_of_a_real_photo_is_one_scene(real_data, folder):
    frames = film({"cat": real_photos(real_data / folder, 6)}, 10)
    assert scenes_of([frame.image for frame in frames]) == in_takes_of(10, 6)


def test_a_photo_is_one_scene_with_its_mirror_image_and_its_crops():
    images = []
    for photo in map(textured_photo, range(15)):
        images += [
            photo,
            ImageOps.mirror(photo),
            photo.crop((20, 8, 122, 110)),
            ImageOps.mirror(ImageOps.crop(photo, 16)),
        ]
    assert scenes_of(images) == in_takes_of(4, 15)


def test_numbered_names_link_frames_that_change_too_fast_to_be_recognised():
    rng = np.random.default_rng(0)
    images = []
    for take in range(4):
        layout = np.asarray(sample_image(take, (32, 32)))
        for _ in range(10):
            images.append(Image.fromarray((layout * 0.7 + rng.uniform(0, 76, (32, 32, 1))).astype(np.uint8)))
    assert len(scenes_of(images, numbered=False)) > 20
    assert scenes_of(images, numbered=True) == in_takes_of(10, 4)


def test_numbered_names_alone_link_nothing():
    assert len(scenes_of([sample_image(seed) for seed in range(150)], numbered=True)) == 150


@pytest.mark.parametrize("noise", [0, 6])
def test_plain_shapes_in_other_places_are_not_crops_of_each_other(noise):
    rng = np.random.default_rng(0)
    images = []
    for _ in range(60):
        image = Image.new("RGB", (96, 72), tuple(rng.integers(120, 160, 3).tolist()))
        left, top, side = rng.integers((0, 0, 20), (60, 36, 36)).tolist()
        ImageDraw.Draw(image).ellipse((left, top, left + side, top + side), "blue")
        images.append(Image.fromarray(rng.normal(np.asarray(image), noise).clip(0, 255).astype(np.uint8)))
    assert max(map(len, scenes_of(images))) <= 2


def test_a_mirror_image_of_another_class_is_another_scene():
    left = textured_photo(0)
    assert scenes_of([left, ImageOps.mirror(left)], labels=[0, 0]) == [[0, 1]]
    assert scenes_of([left, ImageOps.mirror(left)], labels=[0, 1]) == [[0], [1]]


def test_blank_images_are_no_trouble():
    images = [Image.new("RGB", (8, 8), (level,) * 3) for level in (0, 0, 60, 120, 180, 255)]
    assert scenes_of(images, numbered=True) == [[0, 1], [2], [3], [4], [5]]


@pytest.mark.parametrize("numbered", [True, False])
def test_scenes_are_found_across_batches(monkeypatch, numbered):
    monkeypatch.setattr(batching, "BATCH_SIZE", 50)
    rng = np.random.default_rng(0)
    images = [hand_held(photo, rng) for photo in map(textured_photo, range(10)) for _ in range(16)]
    assert scenes_of(images, numbered) == in_takes_of(16, 10)


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("a/9.png", "a/10.png"),
        ("take2_0009.jpg", "take2_0010.jpg"),
        ("photo (9).jp2", "photo (10).jp2"),
        ("clip_mp4-9_jpg.rf.99de11cb57.jpg", "clip_mp4-10_jpg.rf.2f319e9497.jpg"),
    ],
)
def test_names_of_one_run_are_ordered_by_number(earlier, later):
    run, number = run_and_number(earlier)
    assert run_and_number(later) == (run, number + 1)

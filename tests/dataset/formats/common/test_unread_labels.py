import json

import pytest
from labelled_data import encoded, found, put, read, samples, write_images
from PIL import Image

from shardline.core.errors import InputError

FOLDERS = {f"img{number}": ("day", "night")[number % 2] for number in range(14)}
MASK = encoded(Image.new("L", (64, 48)), "PNG")


@pytest.fixture
def data(tmp_path):
    for item in samples(len(FOLDERS)):
        write_images(tmp_path / FOLDERS[item.stem], [item])
    return tmp_path


def for_each(name, content):
    return {name.format(stem=stem, folder=folder): content for stem, folder in FOLDERS.items()}


def lines(line):
    return "".join(line.format(stem=stem, folder=folder, number=stem[3:]) + "\n" for stem, folder in FOLDERS.items())


@pytest.mark.parametrize(
    "files",
    [
        for_each("{folder}/Label/{stem}.txt", "cat 1 2 30 40"),
        for_each("{folder}/{stem}.json", '{"regions": []}'),
        for_each("truth/gt_{stem}.txt", "1,2,30,2,30,40,1,40,STOP"),
        for_each("masks/{folder}/{stem}.png", MASK),
        {"boxes.txt": lines("{folder}/{stem}.jpg\n1\n1 2 30 40")},
        {"ages.txt": lines("{folder}/{stem}.jpg {number} 1.{number}")},
        {"attributes.csv": "row,weight,height\n" + lines("{number},3.{number},7")},
        {"via.json": json.dumps({f"{stem}.jpg1": {"filename": f"{stem}.jpg", "regions": [3]} for stem in FOLDERS})},
        {"gt/gt.txt": lines("{number},1,28,36,54,22,1")},
        {"export.json": json.dumps([{"id": number, "regions": [1, 2, 3, 4]} for number in range(9)])},
        {"labels.xlsx": "PK"},
    ],
    ids=min,
)
def test_folders_are_no_classes_beside_labels_that_were_not_understood(data, files):
    for name, content in files.items():
        put(data / name, content)
    with pytest.raises(InputError, match=r"data\.task=classification") as refusal:
        read(data)
    assert min(files) in str(refusal.value)
    dataset = read(data, task="classification")
    assert (dataset.labels, len(dataset.examples)) == ({0: "day", 1: "night"}, len(FOLDERS))


@pytest.mark.parametrize(
    "files",
    [
        {"LICENSE.txt": lines("{folder}/{stem}.jpg CC-BY by author{number}")},
        {"all.txt": lines("{folder}/{stem}.jpg {folder} 1")},
        {"files.json": json.dumps({"day": ["day/img0", "day/img2"], "night": ["night/img1"]})},
        {"classes.txt": "day\nnight", "counts.csv": "class,count\nday,7\nnight,7"},
        for_each("{folder}/{stem}.xmp", "<x:xmpmeta/>"),
    ],
    ids=min,
)
def test_files_that_say_no_more_than_the_folders_do_no_harm(data, files):
    for name, content in files.items():
        put(data / name, content)
    assert read(data).labels == {0: "day", 1: "night"}


@pytest.mark.parametrize(
    "name",
    ["{folder}/{stem}_mask.png", "{folder}/mask_{stem}.png", "{folder}/{stem}.png", "{folder}/masks/{stem}.png"],
)
def test_masks_inside_class_folders_are_passed_over(data, name):
    masks = for_each(name, MASK)
    for mask in masks:
        put(data / mask, MASK)
    dataset = read(data)
    assert {example.name for example in dataset.examples} == set(for_each("{folder}/{stem}.jpg", ""))
    assert dataset.labels == {0: "day", 1: "night"}
    assert found(dataset, "mask") == sorted(masks)


def test_numbered_folders_of_photos_and_masks_are_no_classes(tmp_path):
    for item in samples():
        write_images(tmp_path / f"patient{item.seed % 3}", [item])
        put(tmp_path / f"patient{item.seed % 3}/{item.stem}_mask.png", MASK)
    with pytest.raises(InputError, match="12 segmentation masks"):
        read(tmp_path)


def test_the_folder_of_images_without_a_class_is_none(data):
    write_images(data / "no_label", samples(2, 20))
    assert found(read(data), "unlabelled") == ["no_label/img20.jpg", "no_label/img21.jpg"]


def test_other_versions_of_the_images_are_no_class(tmp_path):
    write_images(tmp_path / "colour", samples(3))
    write_images(tmp_path / "depth", samples(3))
    with pytest.raises(InputError, match=r"depth: .* other versions"):
        read(tmp_path)


def test_a_folder_called_images_is_no_class(data):
    (data / "day").rename(data / "images")
    with pytest.raises(InputError, match="no labels were found"):
        read(data)

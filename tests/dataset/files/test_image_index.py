import pytest

from shardline.dataset.annotations import Unusable
from shardline.dataset.files import image_index
from shardline.dataset.files.image_index import ImageIndex


@pytest.mark.parametrize(
    ("images", "reference", "origin", "expected"),
    [
        ("annotations/7.png photos/7.jpg", "7.jpg", "annotations/all.json", "photos/7.jpg"),
        ("photos/7.png", "7.jpg", "all.json", "photos/7.png"),
        ("train/7.png test/7.jpg", "7.jpg", "train/all.json", "train/7.png"),
        ("monday/1.jpg tuesday/7.jpg", "monday/7.jpg", "all.json", None),
        ("monday/1.jpg tuesday/7.jpg", "C:\\set\\monday\\7.jpg", "all.json", None),
        ("monday/1.jpg 7.jpg", "monday/7.jpg", "all.json", None),
        ("images/1.jpg previews/7.jpg", "images/7.jpg", "all.json", None),
        ("images/train/1.jpg images/val/7.jpg", "train/images/7.jpg", "all.json", None),
        ("seq1/img1/1.jpg seq2/img1/7.jpg seq3/img1/7.jpg", "seq1/img1/7.jpg", "all.json", None),
        ("day2/7.jpg", "day1/7.jpg", "all.json", None),
        ("photos/7.jpg", "/home/ana/desktop/7.jpg", "all.json", "photos/7.jpg"),
        ("set_v2/images/7.jpg", "set_v1/images/7.jpg", "all.json", "set_v2/images/7.jpg"),
        ("images/train/7.jpg images/val/7.jpg", "train/images/7.jpg", "all.json", "images/train/7.jpg"),
        ("v/seq1/img1/7.jpg v/seq2/img1/7.jpg", "img1/7.jpg", "annotations/seq2.json", "v/seq2/img1/7.jpg"),
    ],
)
def test_which_image_a_reference_means(images, reference, origin, expected):
    assert ImageIndex(images.split()).find(reference, origin) == expected


@pytest.mark.parametrize(
    ("images", "annotation", "stated", "expected"),
    [
        ("boxes/7.png photos/7.jpg", "boxes/7.xml", "7.jpg", "photos/7.jpg"),
        ("day1/1.jpg day2/7.jpg", "annotations/7.xml", "/home/ana/day1/7.jpg", None),
        ("day1/7.jpg day2/7.jpg", "annotations/7.xml", "day2/7.jpg", "day2/7.jpg"),
        ("images/train/1.jpg images/val/7.jpg", "annotations/7.xml", "train/7.jpg", "images/val/7.jpg"),
        ("day1/1.jpg day2/7.jpg", "day2/7.xml", "day1/7.jpg", "day2/7.jpg"),
        ("7.png.jpg", "7.png.txt", "", "7.png.jpg"),
        ("7.png", "7.png.txt", "", "7.png"),
    ],
)
def test_which_image_a_file_of_its_name_describes(images, annotation, stated, expected):
    assert ImageIndex(images.split()).beside(annotation, stated) == expected


def test_a_folder_with_labels_of_its_own_keeps_its_images():
    index = ImageIndex(["monday/7.png", "tuesday/7.jpg"], label_files=["monday/7.xml", "tuesday/7.xml"])
    assert index.beside("monday/7.xml", "7.jpg") == "monday/7.png"


def test_a_mask_never_stands_in_for_a_photo_that_is_gone():
    index = ImageIndex(["1.jpg", "1.png", "7.png"], masks={"1.png", "7.png"})
    assert [index.beside("1.txt"), index.beside("7.txt"), index.find("7.jpg", "all.json")] == ["1.jpg", None, None]


def test_all_references_of_a_file_show_which_are_strays():
    names = [f"{number}.jpg" for number in range(9)]
    index = ImageIndex([*(f"monday/{name}" for name in names), "tuesday/9.jpg"])
    assert index.find_all([*names, "9.jpg"], "monday/all.json")["9.jpg"] is None
    found = index.find_all(["monday/0.jpg", "sunday/1.jpg"], "all.json")
    assert found == {"monday/0.jpg": "monday/0.jpg", "sunday/1.jpg": None}


@pytest.mark.parametrize(
    ("reference", "origin"),
    [
        ("seq{}/img1/1.jpg", "annotations/train.json"),
        ("/data/videos/seq{}/img1/1.jpg", "train.json"),
        ("1.jpg", "annotations/seq{}.json"),
        ("1", "labels/seq{}/img1/1.txt"),
    ],
)
def test_a_frame_is_found_without_comparing_it_with_every_videos(monkeypatch, reference, origin):
    index = ImageIndex([f"videos/seq{video}/img1/1.jpg" for video in range(200)])
    monkeypatch.delattr(image_index, "_closeness")
    for video in range(200):
        assert index.find(reference.format(video), origin.format(video)) == f"videos/seq{video}/img1/1.jpg"
    with pytest.raises(Unusable, match="could be"):
        index.find("img1/1.jpg", "train.json")

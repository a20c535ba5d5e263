import pytest
from labelled_data import encoded, found, put, read, sample_image, samples, write_yolo
from PIL import Image

from shardline.dataset.files.masks import find_masks


def mask(mode="L", colour="white", kind="PNG"):
    image = Image.new("RGB", (64, 48))
    image.paste(colour, (8, 8, 32, 40))
    return encoded(image.convert(mode), kind)


@pytest.mark.parametrize(
    ("photo", "other", "content", "is_mask"),
    [
        ("images/{}.jpg", "masks/{}.jpg", mask(kind="JPEG"), True),
        ("JPEGImages/{}.jpg", "SegmentationObject/{}.png", mask("P", "red"), True),
        ("train2017/{}.jpg", "annotations/panoptic_train2017/{}.png", mask("RGB", "teal"), True),
        ("benign/{}.png", "benign/{}_mask.png", mask(), True),
        ("test/broken/{}.png", "ground_truth/broken/{}_mask.png", mask("1"), True),
        ("photos/img{}.jpg", "masks/m{}.png", mask(), True),
        ("{}.jpg", "{}.png", mask(), True),
        ("face/{}.jpg", "mask/{}.png", encoded(sample_image(9), "PNG"), False),
        ("eight/{}.png", "one/{}.png", mask(), False),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mask_shows_in_both_its_name_and_its_pixels(photo, other, content, is_mask):
    others = {other.format(number): content for number in range(3)}
    files = others | {photo.format(number): encoded(sample_image(number), "PNG") for number in range(3)}
    assert find_masks(sorted(files), files.get) == (set(others) if is_mask else set())


def test_masks_are_reported_as_masks_and_never_trained_on(tmp_path):
    write_yolo(tmp_path, samples())
    put(tmp_path / "data.yaml", "names: [cat, dog]")
    for item in samples():
        put(tmp_path / f"images/{item.stem}.png", mask())
    (tmp_path / "images/img0.jpg").unlink()
    dataset = read(tmp_path)
    assert {example.name for example in dataset.examples} == {f"images/{item.stem}.jpg" for item in samples(11, 1)}
    assert found(dataset, "missing_image") == ["labels/img0.txt"]
    assert len(found(dataset, "mask")) == 12

from exported_data import kitti_row, write_kitti
from labelled_data import boxes_of, found, pixel_boxes, put, read, samples, write_images

ITEMS = samples(6, stem="{:06d}")


def test_the_benchmarks_own_layout(tmp_path):
    write_kitti(tmp_path / "training", ITEMS)
    others = [item._replace(seed=item.seed + 10) for item in ITEMS]
    write_images(tmp_path / "training/image_3", others)
    write_images(tmp_path / "testing/image_2", others)
    put(tmp_path / "training/calib/000000.txt", "P0: " + "7.07e+02 " * 12)
    with_score = kitti_row(ITEMS[0].boxes[0]).replace("\n", " 0.9\n")
    put(tmp_path / "training/label_2/000000.txt", with_score)
    dataset = read(tmp_path)
    assert {example.name.rpartition("/")[0] for example in dataset.examples} == {"training/image_2"}
    assert pixel_boxes(dataset) == boxes_of(ITEMS)


def test_a_label_never_goes_to_the_other_camera_or_to_testing(tmp_path):
    write_kitti(tmp_path / "training", ITEMS)
    write_images(tmp_path / "testing/image_2", ITEMS[:1])
    (tmp_path / "training/image_2/000000.jpg").rename(tmp_path / "training/000000.jpg")
    put(tmp_path / "training/label_2/000001.txt", "Car 0 0 0 1 2 30 40\n")
    dataset = read(tmp_path, max_skipped=0.5)
    assert found(dataset, "missing_image") == ["training/label_2/000000.txt"]
    assert found(dataset, "unreadable_annotation") == ["training/label_2/000001.txt"]


def test_lists_of_frames_give_the_split(tmp_path):
    write_kitti(tmp_path / "training", ITEMS)
    write_images(tmp_path / "testing/image_2", [item._replace(seed=item.seed + 10) for item in ITEMS])
    put(tmp_path / "ImageSets/train.txt", "000000\n000001\n000002\n000003\n")
    put(tmp_path / "ImageSets/val.txt", "000004\n000005\n")
    put(tmp_path / "ImageSets/test.txt", "000000\n000001\n000002\n000003\n000004\n000005\n")
    assert [example.split for example in read(tmp_path).examples] == ["train"] * 4 + ["eval"] * 2

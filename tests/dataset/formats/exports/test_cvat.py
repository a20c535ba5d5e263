import pytest
from exported_data import as_frames, cvat_box, cvat_document, cvat_image, messages
from labelled_data import found, pixel_boxes, put, read, samples, write_images

from shardline.core.errors import InputError

ITEMS = samples(6)
FRAMES = as_frames(ITEMS)
FIVE_FRAMES = "<start_frame>0</start_frame><stop_frame>4</stop_frame>"


@pytest.mark.parametrize(
    ("shapes", "corners"),
    [
        (cvat_box(("cat", 10, 20, 40, 30), 'rotation="90.00"'), (20, 10, 30, 40)),
        ('<ellipse label="cat" cx="30" cy="20" rx="15" ry="5" rotation="270"/>', (25, 5, 35, 35)),
        ('<polygon label="cat" points="10.0,20.0;30.0,5.0;25.0,40.0"/>', (10, 5, 30, 40)),
        ('<mask label="cat" rle="0, 12" left="5" top="6" width="4" height="3"/>', (5, 6, 9, 9)),
        (
            '<polygon label="cat" points="1,1;5,1;5,5" group_id="2"/>'
            '<polygon label="cat" points="9,9;20,9;9,30" group_id="2"/>',
            (1, 1, 20, 30),
        ),
    ],
)
def test_a_shape_becomes_the_box_around_it(tmp_path, shapes, corners):
    write_images(tmp_path, ITEMS)
    put(tmp_path / "annotations.xml", cvat_document([cvat_image(ITEMS[0], shapes), *map(cvat_image, ITEMS[1:])]))
    assert pixel_boxes(read(tmp_path))["img0"] == [("cat", *corners)]


def test_a_projects_subsets_are_its_splits_and_its_folders(tmp_path):
    held_out = [item._replace(seed=item.seed + 10, boxes=[("dog", 40, 30, 60, 40)]) for item in ITEMS[:2]]
    write_images(tmp_path / "images/Train", ITEMS)
    write_images(tmp_path / "images/Validation", held_out)
    images = [cvat_image(item, attributes='subset="Train"') for item in ITEMS]
    images += [cvat_image(item, attributes='subset="Validation"') for item in held_out]
    put(tmp_path / "annotations.xml", cvat_document(images))
    dataset = read(tmp_path)
    assert dataset.split_origin == "CVAT's subsets"
    assert [round(64 * example.boxes[0].xmin) for example in dataset.split("eval")] == [40, 40]


def test_boxes_go_before_tags_unless_classes_are_asked_for(tmp_path):
    write_images(tmp_path, ITEMS)
    tagged = [cvat_image(item, cvat_box(item.boxes[0]) + f'<tag label="day{item.seed % 2}"/>') for item in ITEMS]
    put(tmp_path / "annotations.xml", cvat_document(tagged))
    assert found(read(tmp_path), "unused_image_classes") == ["annotations.xml"]
    assert read(tmp_path, task="classification").labels == {0: "day0", 1: "day1"}


def track(*shapes):
    boxes = [cvat_box(("", x, 5, x + 10, 20), f'frame="{frame}" outside="{outside}"') for frame, x, outside in shapes]
    return f'<track id="0" label="car">{"".join(boxes)}</track>'


def test_a_track_is_interpolated_and_ends_where_it_leaves(tmp_path):
    write_images(tmp_path / "images", FRAMES)
    put(tmp_path / "annotations.xml", cvat_document([track((0, 10, 0), (2, 30, 0), (3, 30, 1))], FIVE_FRAMES))
    dataset = read(tmp_path)
    assert [[box[1] for box in boxes] for boxes in pixel_boxes(dataset).values()] == [[10], [20], [30], [], []]
    assert found(dataset, "unlabelled") == ["images/frame_000005.jpg"]
    assert messages(dataset, "interpolated_boxes") == ["1 box interpolated between key frames, as CVAT shows them"]


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        ({"": ITEMS}, "need frames named like frame_000000.png"),
        ({"": FRAMES[1:]}, "numbered 0 to 4, but the images 1 to 5"),
        ({"a": FRAMES, "b": FRAMES}, "could be those in 'a' or in 'b'"),
    ],
)
def test_frames_are_never_guessed(tmp_path, images, cause):
    for folder, items in images.items():
        write_images(tmp_path / folder, items)
    put(tmp_path / "annotations.xml", cvat_document([track((1, 10, 0), (2, 30, 0))], FIVE_FRAMES))
    with pytest.raises(InputError, match=cause):
        read(tmp_path)


@pytest.mark.parametrize(
    ("numbers", "is_clear"),
    [(map(str, range(12)), False), (["00", "01", "03", "04", "05"], False), (map("{:02}".format, range(12)), True)],
)
def test_tracks_over_pictures_are_read_only_if_their_order_is_clear(tmp_path, numbers, is_clear):
    write_images(tmp_path, [item._replace(stem=stem) for item, stem in zip(samples(), numbers, strict=False)])
    put(tmp_path / "annotations.xml", cvat_document([track((3, 10, 0), (4, 30, 0))], "<mode>annotation</mode>"))
    if is_clear:
        assert [stem for stem, boxes in pixel_boxes(read(tmp_path)).items() if boxes] == ["03", "04"]
    else:
        with pytest.raises(InputError, match="do not say which picture each is"):
            read(tmp_path)


def test_the_tracks_of_two_videos_never_share_frames(tmp_path):
    write_images(tmp_path, FRAMES)
    tracks = [track((0, 10, 0), (1, 30, 0)).replace("<track", f'<track task_id="{task}"') for task in (1, 2)]
    put(tmp_path / "annotations.xml", cvat_document(tracks))
    with pytest.raises(InputError, match="two of its tasks have a frame '0'"):
        read(tmp_path)

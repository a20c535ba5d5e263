import pytest
from labelled_data import WRITERS, Sample, boxes_of, found, pixel_boxes, read, samples, write_csv, write_voc

from shardline.core.errors import InputError

# Spread over the 64×48 image, so that only the right reading fits them all.
CORNERS = [(2, 3, 30, 20), (40, 2, 62, 14), (36, 30, 60, 46), (4, 26, 20, 45), (20, 10, 58, 44), (1, 1, 24, 40)]


def stated_as(values):
    return [Sample(f"img{seed}", seed, [("cat", *values(*box))]) for seed, box in enumerate(CORNERS)]


@pytest.mark.parametrize(
    ("format", "misread", "cause"),
    [
        ("voc", lambda a, b, c, d: (a, b, c - a, d - b), "a corner, a width and a height"),
        ("csv", lambda a, b, c, d: ((a + c) / 2, (b + d) / 2, c - a, d - b), "a centre, a width and a height"),
        ("csv", lambda a, b, c, d: (b, a, d, c), "x and y exchanged"),
        ("coco", lambda a, b, c, d: (a, b, a + c, b + d), "two corners"),
        ("coco", lambda a, b, c, d: ((a + c) / 2, (b + d) / 2, (3 * c - a) / 2, (3 * d - b) / 2), "a centre"),
        ("yolo", lambda a, b, c, d: (a - c / 2, b - d / 2, a + c / 2, b + d / 2), "two corners"),
        ("yolo", lambda a, b, c, d: ((3 * a - c) / 2, (3 * b - d) / 2, (a + c) / 2, (b + d) / 2), "a corner"),
        ("tfrecord", lambda a, b, c, d: (a, b, c - a, d - b), "a corner, a width and a height"),
        ("voc", lambda a, b, c, d: (2 * a, 2 * b, 2 * c, 2 * d), "images of another size"),
        ("voc", lambda a, b, c, d: (a, b, a, b), "keypoints"),
    ],
)
def test_many_boxes_that_do_not_fit_refuse_the_data_with_the_likely_cause(tmp_path, format, misread, cause):
    WRITERS[format](tmp_path, stated_as(misread))
    with pytest.raises(InputError, match=cause):
        read(tmp_path)


def test_one_misread_folder_is_found_among_sound_ones(tmp_path):
    write_voc(tmp_path / "sound", samples(40, 10))
    write_voc(tmp_path / "bought", [item._replace(boxes=[("cat", 30, 24, 20, 10)]) for item in samples(6)])
    with pytest.raises(InputError, match=r"bought/img0\.xml: 6 of 6 boxes"):
        read(tmp_path)


def test_boxes_drawn_backwards_are_all_repaired(tmp_path):
    write_voc(tmp_path, stated_as(lambda a, b, c, d: (c, d, a, b)))
    assert pixel_boxes(read(tmp_path)) == boxes_of(stated_as(lambda *corners: corners))


def test_boxes_that_really_leave_the_image_are_clipped_on_request(tmp_path):
    write_voc(tmp_path, stated_as(lambda a, b, c, d: (a, b, c, 70)))
    with pytest.raises(InputError, match=r"data\.max_repaired"):
        read(tmp_path)
    assert pixel_boxes(read(tmp_path, max_repaired=1)) == boxes_of(stated_as(lambda a, b, c, d: (a, b, c, 48)))


def test_a_box_around_the_whole_image_is_in_fractions_if_the_others_are(tmp_path):
    items = [item._replace(boxes=[("cat", 0.25, 0.25, 0.5, 0.5)]) for item in samples(3)]
    write_csv(tmp_path, [*items, Sample("whole", 3, [("cat", 0, 0, 1, 1)])])
    assert pixel_boxes(read(tmp_path))["whole"] == [("cat", 0, 0, 64, 48)]


@pytest.mark.parametrize("format", WRITERS)
def test_a_doubled_box_counts_once_and_a_lost_one_makes_no_negative_example(tmp_path, format):
    doubled = [item._replace(boxes=[*item.boxes, (*item.boxes[0][:4], 40.0001)]) for item in samples(3)]
    WRITERS[format](tmp_path, [*doubled, Sample("lost", 3, [("cat", 0, 0, 0, 0)])])
    dataset = read(tmp_path, max_skipped=1)
    assert pixel_boxes(dataset) == boxes_of(samples(3))
    assert [len(found(dataset, kind)) for kind in ("repeated_box", "boxes_without_area")] == [3, 1]

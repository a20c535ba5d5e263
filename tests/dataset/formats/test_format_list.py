from typing import get_args

import pytest
from labelled_data import Sample, boxes_of, found, pixel_boxes, put, read, samples, write_images

from shardline.core.data.instances import Box, Instances
from shardline.core.data.sources import Source
from shardline.core.settings.data import DataSettings
from shardline.dataset.annotations import Annotated
from shardline.dataset.formats import FORMATS, voc

WRITABLE = [format for format in FORMATS if format.write and "detection" in format.tasks]


def save(format, folder, images):
    for name, content in format.write(images).items():
        put(folder / name, content)


def annotated(folder, item):
    name = f"{item.stem}.jpg"
    boxes = Instances.of(Box.from_xyxy(label, corners) for label, *corners in item.boxes)
    return Annotated(name, Source(str(folder / name)), name, boxes, size=item.size)


def test_the_setting_offers_exactly_the_listed_formats_in_their_order():
    offered = get_args(DataSettings.model_fields["format"].annotation)
    assert offered == ("auto", *(format.name for format in FORMATS))


@pytest.mark.parametrize("format", WRITABLE, ids=lambda format: format.name)
def test_what_a_format_writes_it_finds_and_reads_back(tmp_path, format):
    awkward = Sample("=a.b", 8, [("=cão, <&>", 1, 2, 30, 20), ("cat", 0, 0, 40, 90)], (40, 90))
    items = [*samples(6), Sample("nothing", 7, []), awkward]
    write_images(tmp_path, items)
    save(format, tmp_path, [annotated(tmp_path, item) for item in items])
    dataset = read(tmp_path)
    assert dataset.format == format.name
    assert dataset.task in format.tasks
    assert pixel_boxes(dataset) == boxes_of(items)


def test_written_xml_keeps_difficult_boxes_and_the_mark_of_prelabels(tmp_path):
    write_images(tmp_path / "day", samples(6))
    images = [annotated(tmp_path, item) for item in samples(6, stem="day/img{}")]
    images[0].instances = Instances.of(box._replace(difficult=True) for box in images[0].boxes)
    images[1].unchecked = True
    save(voc.FORMAT, tmp_path, images)
    dataset = read(tmp_path)
    assert [example.name for example in dataset.examples if example.boxes[0].difficult] == ["day/img0.jpg"]
    assert found(dataset, "unchecked_prelabels") == ["day/img1.jpg"]

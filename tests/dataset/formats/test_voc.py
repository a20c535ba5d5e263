import pytest
from labelled_data import Sample, found, pixel_boxes, put, read, samples, voc_xml, write_images, write_voc

from shardline.core.data.instances import Box, Instances
from shardline.core.data.sources import Source
from shardline.dataset import limits
from shardline.dataset.annotations import Annotated, Findings, Unusable
from shardline.dataset.formats import voc
from shardline.dataset.formats.common.xml_text import parse_xml
from shardline.dataset.formats.voc.objects import boxes_in

BOX = ("cão & gato", 4, 6, 30, 40)
CLEAN = voc_xml(Sample("img0", 0, [BOX]))


@pytest.fixture
def data(tmp_path):
    write_voc(tmp_path, samples())
    return tmp_path


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        f'\n<?xml version="1.0" encoding="UTF-16"?>\r\n{CLEAN}'.encode("utf-8-sig"),
        f"<!DOCTYPE annotation>{CLEAN}",
        CLEAN.replace("&amp;", "&"),
        CLEAN.replace("<annotation>", '<annotation xmlns="urn:tool">').replace("bndbox", "BndBox"),
        CLEAN.replace(">4<", ">\n 4,0 <"),
        CLEAN.replace("</object>", "<part><name>head</name><bndbox><xmin>1</xmin></bndbox></part></object>"),
        CLEAN.replace("img0.jpg", "img5.jpg"),
    ],
    ids=["utf-16", "cp1252", "stale declaration", "doctype", "ampersand", "namespace", "comma", "part", "renamed"],
)
def test_xml_as_tools_and_people_write_it(data, content):
    put(data / "img0.xml", content)
    assert pixel_boxes(read(data))["img0"] == [BOX]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN[:100], "cut off"),
        ("", "cut off"),
        ('<!DOCTYPE a [<!ENTITY x "cat">]>' + CLEAN.replace("gato", "&x;"), "entities"),
        ("<annotation>" + "<a>" * 200 + "</a>" * 200 + "</annotation>", "nested"),
        (CLEAN.replace(">4<", ">nan<"), "not a number"),
        (CLEAN.replace("bndbox", "polygon"), "no <bndbox>"),
        (CLEAN + " " * limits.MAX_SIDECAR_BYTES, "larger than the limit"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_unreadable_xml_skips_its_image(data, content, cause):
    put(data / "img0.xml", content)
    (finding,) = [finding for finding in read(data).findings if finding.action == "skipped"]
    assert finding.file == "img0.xml"
    assert cause in finding.message


def test_xml_under_another_name_finds_its_image_by_filename(tmp_path):
    write_images(tmp_path, samples(4))
    for item in samples(4):
        put(tmp_path / f"asset-{item.seed}.xml", voc_xml(item).replace("<bndbox>", "<difficult>1</difficult><bndbox>"))
    put(tmp_path / "project.xml", "<project/>")
    assert [example.boxes[0].difficult for example in read(tmp_path).examples] == [True] * 4


def test_frames_pair_within_their_own_video(tmp_path):
    for video in range(3):
        items = [item._replace(stem=f"{item.seed % 4}") for item in samples(4, 4 * video)]
        write_voc(tmp_path, items, f"frames/video{video}", f"boxes/video{video}")
    assert len(read(tmp_path, max_skipped=0).examples) == 12


def test_xml_whose_image_is_gone_does_not_take_one_from_another_folder(tmp_path):
    write_voc(tmp_path / "monday", samples())
    write_images(tmp_path / "tuesday", samples(1))
    (tmp_path / "monday/img0.jpg").unlink()
    assert found(read(tmp_path), "missing_image") == ["monday/img0.xml"]


def test_masks_with_the_same_names_are_not_the_images(tmp_path):
    write_voc(tmp_path, samples(4), "JPEGImages", "Annotations")
    write_images(tmp_path / "SegmentationClass", samples(4))
    assert {name.partition("/")[0] for name in found(read(tmp_path), "unlabelled")} == {"SegmentationClass"}


def bndbox(xmin, ymin, xmax, ymax):
    return f"<bndbox><xmin>{xmin}</xmin><ymin>{ymin}</ymin><xmax>{xmax}</xmax><ymax>{ymax}</ymax></bndbox>"


WIDE = bndbox(10, 20, 40, 30)
TURNED = [("cat", 20, 10, 30, 40)]


def boxes_in_object(content):
    return boxes_in(parse_xml(f"<annotation><object><name>cat</name>{content}</object></annotation>"), "", Findings())


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (WIDE + "<attributes><attribute><name>rotation</name><value>270.0</value></attribute></attributes>", TURNED),
        (WIDE + "<rotation>-90</rotation><angle>0.0</angle>", TURNED),
        ("<robndbox><cx>25</cx><cy>25</cy><w>30</w><h>10</h><angle>1.570796</angle></robndbox>", TURNED),
        ("<bndbox><x0>20</x0><y0>25</y0><x1>25</x1><y1>10</y1><x2>30</x2><y2>40</y2></bndbox>", TURNED),
        (
            "<polygon><pt><x>20</x><y>40</y></pt><pt><x>30</x><y>10</y></pt><pt><x>25</x><y>20</y></pt></polygon>",
            TURNED,
        ),
        (WIDE + bndbox(20, 10, 30, 40), [("cat", 10, 20, 40, 30), *TURNED]),
        (bndbox(20, 10, 30, 40) + "<name>dog</name>" + WIDE, [*TURNED, ("dog", 10, 20, 40, 30)]),
        (WIDE + "<deleted>1</deleted>", []),
    ],
)
def test_whatever_moves_or_adds_a_box_is_read(content, expected):
    assert [(box.label, *map(round, box.xyxy)) for box in boxes_in_object(content)] == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [(WIDE + "<angle>0.5</angle>", "turned"), (f"{WIDE}<item>{WIDE}</item>", "not directly inside")],
)
def test_a_box_that_cannot_be_placed_is_not_ignored(content, cause):
    with pytest.raises(Unusable, match=cause):
        boxes_in_object(content)


def test_written_xml_is_well_formed_and_keeps_a_box_thinner_than_a_pixel():
    image = Annotated("a\x1b\udce3.jpg", Source(""), "", Instances.of([Box(1, 3.6, 8, 3.9, "c\x00t")]), size=(9, 9))
    (content,) = voc.write([image]).values()
    assert boxes_in(parse_xml(content.decode()), "", Findings()) == [Box(1, 3, 8, 4, "c\ufffdt")]

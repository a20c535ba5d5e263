"""The report's gallery and the contact sheet, in Chromium."""

import numpy as np
import pytest
from assessed import assessed, classified, detected, report_of
from browser import chromium, open_page
from PIL import Image

from shardline.core.data.dataset import Dataset
from shardline.evaluation.report.gallery import MOST_IMAGES
from shardline.tools.data.contact_sheet import contact_sheet

ODD_NAME = "</script><img src=x onerror=alert(1)>"
LABELS = {1: "cat", 2: "dog", 3: ODD_NAME}
LEFT = (0.1, 0.1, 0.5, 0.4)
RIGHT = (0.5, 0.6, 0.9, 0.9)
CROWD = [
    (top, left, top + 0.015, left + 0.015) for top in np.arange(0.3, 0.5, 0.03) for left in np.arange(0.3, 0.6, 0.03)
]

# The largest share of any box that lies under tags.
MOST_HIDDEN = """([boxes, tags]) => {
  const rectangles = (selector) => [...document.querySelectorAll(selector)].map((node) => node.getBoundingClientRect());
  const shared = (a, b, start, end) => Math.max(Math.min(a[end], b[end]) - Math.max(a[start], b[start]), 0);
  const overlap = (a, b) => shared(a, b, "left", "right") * shared(a, b, "top", "bottom");
  const hidden = (box) => rectangles(tags).reduce((sum, tag) => sum + overlap(box, tag), 0) / overlap(box, box);
  return Math.max(...rectangles(boxes).map(hidden));
}"""

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def image_file(tmp_path):
    Image.radial_gradient("L").resize((96, 72)).save(tmp_path / "image.jpg")
    return tmp_path / "image.jpg"


def captions(page):
    return [text.split("\n")[0] for text in page.locator("#gallery figcaption").all_inner_texts()]


def test_the_gallery_has_every_mistake_and_filters_by_class_and_kind_together(browser, image_file, tmp_path):
    cases = [detected([(LEFT, 1)], [(RIGHT, 2, 0.6)])] * 30 + [detected([(LEFT, 2)], [(LEFT, 3, 0.95)])] * 2
    cases += [detected([(LEFT, 2)], []), detected([(LEFT, 1)], [(LEFT, 1, 0.9)])]
    with open_page(browser, report_of(assessed(cases, LABELS, image_file=image_file), tmp_path / "r.html")) as page:
        assert page.inner_text("#gallery-count") == "Showing 24 of 33"
        page.click("#gallery-more")
        assert len(captions(page)) == 33
        assert page.is_hidden("#gallery-more")

        page.select_option("#class-filter", "dog")
        assert page.inner_text("#gallery-count") == "Showing 24 of 33"
        page.select_option("#kind-filter", "missed")
        assert captions(page) == ["missed dog"]  # not the images with a missed cat and an extra dog
        assert page.locator("#class-filter option").all_inner_texts() == ["All classes", "cat (30)", "dog (1)"]

        page.select_option("#kind-filter", "confident mistake")
        assert captions(page) == [f"dog taken for {ODD_NAME} at 0.95"] * 2
        page.wait_for_selector("#gallery i >> nth=1")
        assert page.locator("#gallery i").all_inner_texts() == ["0.95"] * 2
        assert page.locator("#gallery b.wrong[data-faded]").count() == 2
        assert page.locator("img[src=x]").count() == 0


def test_zooming_enlarges_the_image_and_makes_room_for_tags_that_hide_no_box(browser, image_file, tmp_path):
    cases = [detected([(box, 1) for box in CROWD], []), detected([(LEFT, 2)], [])]
    with open_page(browser, report_of(assessed(cases, image_file=image_file), tmp_path / "r.html")) as page:
        thumbnail_width = page.locator("#gallery img").first.bounding_box()["width"]
        page.click("#gallery button")
        fitted = page.locator("#zoom img").bounding_box()
        assert fitted["width"] > 2 * thumbnail_width
        box = page.locator("#zoom b.missed").first.bounding_box()
        assert (box["x"] - fitted["x"]) / fitted["width"] == pytest.approx(0.3, abs=0.002)
        assert 0 < page.locator("#zoom-view i").count() < len(CROWD)
        assert page.evaluate(MOST_HIDDEN, ["#zoom-view b", "#zoom-view i"]) < 0.11

        page.mouse.move(box["x"], box["y"])
        page.mouse.wheel(0, -300)
        page.wait_for_selector(f"#zoom-view i >> nth={len(CROWD) - 1}")
        enlarged = page.locator("#zoom b.missed").first.bounding_box()
        assert enlarged["width"] > 3 * box["width"]
        assert (enlarged["x"], enlarged["y"]) == pytest.approx((box["x"], box["y"]), abs=6)  # under the pointer
        assert page.evaluate(MOST_HIDDEN, ["#zoom-view b", "#zoom-view i"]) < 0.11

        page.keyboard.press("ArrowRight")
        assert page.inner_text("#zoom-caption") == "missed dog"
        page.keyboard.press("Escape")
        assert page.is_hidden("#zoom")


def test_thousands_of_mistakes_are_all_listed_and_fit_a_phone(browser, image_file, tmp_path):
    cases = [classified(1, 2)] * MOST_IMAGES + [classified(3, 1, 0.4)]
    report = report_of(assessed(cases, image_file=image_file), tmp_path / "r.html")
    with open_page(browser, report, width=380) as page:
        assert page.inner_text("#gallery-count") == "Showing 24 of 4,001"
        assert page.evaluate("document.documentElement.scrollWidth") <= 380
        page.select_option("#class-filter", "owl")
        assert captions(page) == ["owl, taken for cat at 0.40"]


@pytest.mark.parametrize("width", [380, 1280])
def test_no_tag_on_the_contact_sheet_hides_a_small_box(browser, image_file, tmp_path, width):
    cases = [detected([(box, 1) for box in CROWD], []), detected([(CROWD[0], 2)], [])]
    examples = assessed(cases, image_file=image_file).splits[0].examples
    (tmp_path / "sheet.html").write_text(
        contact_sheet(Dataset("detection", "voc", LABELS, examples, "its own"), "pets")
    )
    with open_page(browser, tmp_path / "sheet.html", width=width) as page:
        assert page.evaluate(MOST_HIDDEN, [".box", ".tag"]) < 0.12
        assert page.locator(".tag").all_inner_texts()[-1] == "dog"
        assert page.locator(".counts").all_inner_texts() == [f"cat ×{len(CROWD)}"]

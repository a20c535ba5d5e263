"""The page at `/`, in Chromium."""

import numpy as np
import pytest
from browser import chromium, open_page
from playwright.sync_api import expect
from publishing import publish
from square_finder import encoded, square
from videos import save_video
from wary_finder import at_night, both_squares

pytestmark = pytest.mark.heavy
expect.set_options(timeout=60_000)

MARKUP = "<img src=x onerror=alert(1)>"
DROP = """([name, bytes]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    document.querySelector("#stage").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""
COLOUR_AT = """([x, y]) => {
    const view = document.querySelector("#view");
    return [...view.getContext("2d").getImageData(x * view.width, y * view.height, 1, 1).data.slice(0, 3)];
}"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """Its camera shows a red square."""
    recording = tmp_path_factory.mktemp("camera") / "camera.y4m"
    save_video(recording, 2 * [square("red", 120, 160)], codec="wrapped_avframe")
    with chromium("--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={recording}") as browser:
        yield browser


def test_a_dropped_or_chosen_image_shows_its_answer_and_a_bad_one_its_fault(browser, start):
    server = start(MARKUP, name=MARKUP)
    with open_page(browser, server.client.address, expected_errors=["400"]) as page:
        expect(page.locator("h1")).to_have_text(MARKUP)
        page.evaluate(DROP, ["red.png", list(encoded(square("red")))])
        expect(page.locator("#answers .label")).to_have_text(MARKUP)
        assert page.evaluate(COLOUR_AT, [0.3, 0.5]) == [230, 30, 30]  # the square
        assert page.evaluate(COLOUR_AT, [0.5, 0.5]) == [0x2B, 0x8A, 0x3E]  # its box's right edge

        page.evaluate(DROP, ["notes.txt", list(b"text")])
        expect(page.get_by_role("alert")).to_contain_text("notes.txt: The image is refused: it is not a JPEG")
        expect(page.locator("#view")).to_be_hidden()

        with page.expect_file_chooser() as chooser:
            page.get_by_text("Choose an image").click()
        chooser.value.set_files({"name": "a.tif", "mimeType": "image/tiff", "buffer": encoded(square("blue"), "TIFF")})
        expect(page.locator("#answers .label")).to_have_text("blue")
        expect(page.get_by_role("status")).to_contain_text("cannot show the image")


@pytest.mark.parametrize("size", [{}, {"height": 1800, "width": 2400}])
def test_a_mask_is_tinted_and_an_unfamiliar_image_is_named(browser, start, size):
    with open_page(browser, start("segmentation", pixels=10**7).client.address) as page:
        page.evaluate(DROP, ["night.png", list(encoded(at_night(**size)))])
        expect(page.locator("#unfamiliar")).to_be_visible()
        tinted = [page.evaluate(COLOUR_AT, at) != [230, 30, 30] for at in ([0.3, 0.3], [0.33, 0.48], [0.33, 0.52])]
        assert tinted == [True, False, True]
        assert page.evaluate(COLOUR_AT, [0.3, 0.8]) == [0, 0, 0]
        page.evaluate(DROP, ["day.png", list(encoded(square()))])
        expect(page.locator("#unfamiliar")).to_be_hidden()


def test_several_labels_stand_below_each_other(browser, start):
    with open_page(browser, start("multilabel").client.address) as page:
        page.evaluate(DROP, ["both.png", list(encoded(both_squares()))])
        expect(page.locator("#answers .label")).to_have_text(["blue", "red"])
        assert [page.evaluate(COLOUR_AT, [0.002, y]) for y in (0.04, 0.11)] == [[0xE8, 0x59, 0x0C], [0x2B, 0x8A, 0x3E]]


def test_the_camera_shows_answers_follows_a_new_version_and_stops(browser, start, root):
    server = start("first")
    with open_page(browser, server.client.address, permissions=["camera"]) as page:
        page.get_by_text("Start the camera").click()
        expect(page.locator("#answers .label")).to_have_text("first")
        np.testing.assert_allclose(page.evaluate(COLOUR_AT, [0.3, 0.5]), [230, 30, 30], atol=30)
        publish(root, "second")
        server.versions.refresh()
        expect(page.locator("#answers .label")).to_have_text("second")
        expect(page.locator("#version")).to_have_text("2")
        track = page.evaluate_handle("camera.getVideoTracks()[0]")
        page.get_by_text("Stop the camera").click()
        assert track.evaluate("track => track.readyState") == "ended"


def test_a_refused_camera_is_explained(browser, start):
    with open_page(browser, start().client.address, permissions=[]) as page:
        page.get_by_text("Start the camera").click()
        expect(page.get_by_role("alert")).to_contain_text("The camera cannot be used")

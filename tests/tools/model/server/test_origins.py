"""Pages of other sites, which --allow-origin lets in."""

import pytest
from browser import chromium, open_page
from command import shardline
from square_finder import encoded, square

from shardline.core.errors import InputError
from shardline.tools.model.server.origins import as_browsers_send

ALLOWED = "Access-Control-Allow-Origin"
SITE = "https://example.com"
RED = encoded(square("red"))
FETCH = """async ([address, bytes]) => {
    const request = { method: "POST", body: new Blob([new Uint8Array(bytes)], { type: "image/png" }) };
    const reply = await fetch(`${address}/predict`, request).catch(() => null);
    return reply && [reply.headers.get("Shardline-Version"), (await reply.json()).images[0].predictions[0].label];
}"""


@pytest.mark.parametrize(
    ("typed", "sent"),
    [
        ("HTTPS://Example.com:443/", SITE),
        ("http://localhost:3000", "http://localhost:3000"),
        ("http://[::1]:443", "http://[::1]:443"),
        ("*", "*"),
    ],
)
def test_an_origin_is_spelled_as_browsers_send_it(typed, sent):
    assert as_browsers_send(typed) == sent


@pytest.mark.parametrize(
    "typed", ["example.com", "localhost:3000", f"{SITE}/page", "https://*.example.com", "null", ""]
)
def test_what_no_browser_would_match_is_refused(typed):
    with pytest.raises(InputError, match=r"--allow-origin: .* is not an origin"):
        as_browsers_send(typed)


def test_the_command_checks_every_origin_before_the_model(tmp_path):
    refusal = shardline("serve", tmp_path, "--allow-origin", SITE, "--allow-origin", "other", status=2)
    assert "'other' is not an origin" in refusal.stderr


@pytest.mark.parametrize(("origins", "allowed"), [([], None), (["https://other.example"], None), ([SITE], SITE)])
def test_only_a_named_origin_may_read_answers_and_refusals(start, origins, allowed):
    client = start(origins=origins).client
    replies = [client.post("/predict", body, {"Origin": SITE}) for body in (RED, b"no image")]
    assert [(reply.status, reply.headers[ALLOWED]) for reply in replies] == [(200, allowed), (400, allowed)]


@pytest.mark.heavy
def test_a_browser_lets_only_the_named_site_read_the_answer(start):
    sites = [start().client.address for _ in range(2)]
    server = start(origins=sites[:1])
    with chromium() as browser:
        for site, answer in zip(sites, ([str(server.versions.current.version), "red"], None), strict=True):
            with open_page(browser, f"{site}/health", expected_errors=("CORS", "ERR_FAILED", "404")) as page:
                assert page.evaluate(FETCH, [server.client.address, list(RED)]) == answer

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from model_server import read_reply
from PIL import ExifTags, Image
from processes import eventually
from square_finder import BOX, SCORE, encoded, square
from wary_finder import WaryFinder, at_night

import shardline
from shardline.models.tiling import Tiling
from shardline.tasks.detection.task import OUTPUTS
from shardline.tools.model.server import bodies, inference
from shardline.tools.model.server.batching import Batcher

RED = encoded(square("red"))
FORM = {"Content-Type": "multipart/form-data; boundary=edge"}


def form(*parts, field="image"):
    """Each part is a file's name, or None, and the content."""
    body = b""
    for name, content in parts:
        filename = "" if name is None else f'; filename="{name}"'
        body += (
            f'--edge\r\nContent-Disposition: form-data; name="{field}"{filename}\r\n\r\n'.encode() + content + b"\r\n"
        )
    return body + b"--edge--\r\n"


def labels(reply):
    return [answer["label"] for answer in reply.json()["images"][0]["predictions"]]


def hold_the_model(server):
    """The model waits for the event. The list receives each batch as it begins."""
    runtime = server.versions.current.runtime
    find = runtime.predict
    release = threading.Event()
    batches = []

    def predict(images):
        batches.append(len(images))
        release.wait()
        if any(image.shape[0] == 13 for image in images):
            raise RuntimeError("unlucky")
        return find(images)

    runtime.predict = predict
    return release, batches


def test_predict_answers_as_the_command_does_for_the_upright_image(start):
    client = start().client
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    reply = client.post("/predict", encoded(np.rot90(square()), exif=exif))
    answer = {"label": "red", "id": 2, "score": SCORE, "box": BOX, "xyxy": [8, 12, 32, 36]}
    image = {"file": "", "height": 48, "width": 64, "unfamiliar": None, "predictions": [answer]}
    assert reply.json() == {"task": "detection", "images": [image], "skipped": []}
    assert reply.headers["Shardline-Version"] == "1"
    assert labels(client.post("/predict?min_score=0.9", RED)) == []


def test_a_segmenters_mask_and_the_unfamiliar_come_as_from_python(start):
    client = start("segmentation").client
    [image] = client.post("/predict", encoded(at_night())).json()["images"]
    assert image == shardline.Model(WaryFinder(task="segmentation")).predict(at_night()).to_dict() | {"file": ""}
    assert image["unfamiliar"]
    [row] = client.post("/v1/models/pets:predict", {"instances": [at_night().tolist()]}).json()["predictions"]
    assert set(row) == {*OUTPUTS, "detection_masks"}


def test_each_file_of_a_form_is_answered(start):
    client = start(body_bytes=5_000_000).client
    large = encoded(square("blue", 800, 800), "BMP")
    images = client.post("/predict", form(("é.png", RED), ("", b""), ("b.bmp", large)), FORM).json()["images"]
    assert [(image["file"], image["predictions"][0]["label"]) for image in images] == [
        ("é.png", "red"),
        ("b.bmp", "blue"),
    ]
    assert labels(client.post("/predict", form(("a.png", RED), (None, b"0.9"), field="min_score"), FORM)) == []


def test_a_tiled_model_refuses_slivers_and_counts_a_strips_padding(start):
    server = start()
    model = server.versions.current
    model.spec = model.spec.model_copy(update={"tiling": Tiling(side=128, overlap=32)})
    model.runtime.card = model.runtime.card.model_copy(update={"spec": model.spec})
    replies = [
        server.client.post("/predict", encoded(square("red", *size))) for size in ((4, 5000), (16, 8000), (16, 5000))
    ]
    assert [reply.status for reply in replies] == [400, 413, 200]
    assert "52 tiles" in replies[0].json()["error"]


def test_health_fails_for_as_long_as_the_model_does(start):
    server = start()
    release, _ = hold_the_model(server)
    release.set()
    assert server.client.post("/predict", encoded(square(height=13))).status == 500
    assert server.client.get("/health").status == 200

    runtime = server.versions.current.runtime
    working, runtime.predict = runtime.predict, lambda images: 1 / 0
    assert server.client.post("/predict", RED).status == 500
    assert [server.client.get("/health").status for _ in range(2)] == [503, 503]
    runtime.predict = working
    assert server.client.get("/health").status == 200


def test_health_fails_while_the_model_is_stuck_but_not_while_it_is_busy(start, monkeypatch):
    server = start()
    release, batches = hold_the_model(server)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(server.client.post, "/predict", RED)
        eventually(lambda: batches)
        busy = server.client.get("/health").status
        monkeypatch.setattr(inference, "STUCK_SECONDS", 0)
        stuck = server.client.get("/health").status
        release.set()
    assert (busy, stuck, server.client.get("/health").status) == (200, 503, 200)


def test_health_and_metrics(start):
    client = start().client
    assert client.get("/health").json() == {"status": "ok", "name": "pets", "version": 1, "task": "detection"}
    for body in (RED, RED, b"text"):
        client.post("/predict", body)
    assert client.metric('shardline_requests_total{route="predict",status="200"}') == 2
    assert client.metric('shardline_requests_total{route="predict",status="400"}') == 1
    assert client.metric('shardline_request_seconds_count{route="predict"}') == 3
    assert client.metric("shardline_model_version") == 1


def test_bad_requests_get_a_4xx_that_says_why(start, tmp_path):
    client = start().client
    (tmp_path / "a.png").write_bytes(RED)
    bomb = encoded(np.zeros((1500, 1500), np.uint8))
    cases = [
        ("/predict", b"", {}, 400, "empty"),
        ("/predict", RED[:80], {}, 400, "cut off"),
        ("/predict", str(tmp_path / "a.png"), {}, 400, "it is not a"),
        ("/predict", bomb, {}, 413, "2,250,000 pixels"),
        ("/predict", bytes(8_000_000), {}, 413, "limit of 1 MB"),
        ("/predict", RED, {"Content-Encoding": "gzip"}, 415, "compressed"),
        ("/predict", RED, {"Content-Type": "multipart/form-data; boundary=x"}, 400, "form cannot be read"),
        ("/predict", RED, {"Content-Type": "multipart/form-data"}, 400, "boundary"),
        ("/predict", form((None, b"a.png")), FORM, 400, "image=@FILE"),
        ("/predict", form(("a.png", RED))[:-30], FORM, 400, "no whole file"),
        ("/predict", form(("a.png", RED), ("b.png", b"text")), FORM, 400, "Image 2 of 2"),
        ("/predict", form(("a.png", bomb)), FORM, 413, "2,250,000 pixels"),
        ("/predict", form(("a.png", bytes(2_000_000))), FORM, 413, "limit of 1 MB"),
        ("/predict", form(*257 * [("a.png", RED)]), FORM, 413, "256 images"),
        ("/predict", encoded(np.zeros((1, 100_001), np.uint8)), {}, 400, "limit for a side"),
        ("/predict?min_score=nan", RED, {}, 400, "from 0 to 1"),
        ("/health", RED, {}, 405, "Not Allowed"),
        ("/other", RED, {}, 404, "Not Found"),
    ]
    for path, body, headers, status, cause in cases:
        reply = client.post(path, body, headers)
        assert reply.status == status
        assert cause in reply.json()["error"]
    assert labels(client.post("/predict", RED)) == ["red"]


def begin_post(client, **headers):
    connection = client.connect()
    connection.putrequest("POST", "/predict")
    for name, value in headers.items():
        connection.putheader(name.replace("_", "-"), value)
    connection.endheaders()
    return connection


def test_a_declared_size_past_the_limit_is_refused_before_the_body(start):
    assert read_reply(begin_post(start().client, Content_Length=10**12)).status == 413


def test_an_endless_body_is_cut_off(start, monkeypatch):
    monkeypatch.setattr(bodies, "LINGER_SECONDS", 0.05)
    client = start().client
    connection = begin_post(client, Transfer_Encoding="chunked")
    with pytest.raises(ConnectionError):
        while True:
            connection.send(b"10000\r\n" + bytes(0x10000) + b"\r\n")
    assert client.metric('shardline_requests_total{route="predict",status="413"}') == 1


@pytest.mark.parametrize("limit", ["pause_seconds", "body_seconds"])
def test_a_slow_body_times_out(start, limit):
    connection = begin_post(start(**{limit: 0.05}).client, Content_Length=100)
    connection.send(b"abc")
    reply = read_reply(connection)
    assert (reply.status, reply.headers["Connection"]) == (408, "close")


def test_unfinished_bodies_block_nobody_until_they_fill_the_memory_for_bodies(start):
    client = start(body_bytes=1000, pause_seconds=600).client
    stalled = [begin_post(client, Content_Length=1000) for _ in range(16)]
    assert client.post("/predict", RED).status == 200
    eventually(lambda: client.metric("shardline_requests_in_progress") == 16)
    for connection in stalled:
        connection.send(bytes(999))
    client.get("/health")
    reply = client.post("/predict", RED)
    assert (reply.status, reply.headers["Retry-After"]) == (503, "1")
    for connection in stalled:
        connection.close()
    eventually(lambda: client.post("/predict", RED).status == 200)


def test_requests_share_a_batch_and_one_that_fails_fails_alone(start, monkeypatch):
    server = start()
    release, batches = hold_the_model(server)
    submitted = []
    submit = Batcher.submit
    monkeypatch.setattr(Batcher, "submit", lambda *arguments: submitted.append(1) or submit(*arguments))
    images = [square("red"), square("blue"), square("red", height=13), square("red"), square("blue")]
    with ThreadPoolExecutor(5) as pool:
        first = pool.submit(server.client.post, "/predict", encoded(images[0]))
        eventually(lambda: batches)
        others = [pool.submit(server.client.post, "/predict", encoded(image)) for image in images[1:]]
        eventually(lambda: len(submitted) == 5)
        release.set()
    replies = [future.result() for future in (first, *others)]
    assert batches[:2] == [1, 4]
    failed = replies.pop(2)
    assert (failed.status, list(failed.json())) == (500, ["error"])
    assert [labels(reply) for reply in replies] == [["red"], ["blue"], ["red"], ["blue"]]


def test_large_images_wait_their_turn_to_be_decoded(start):
    server = start(pixels=48 * 64)
    release, batches = hold_the_model(server)
    with ThreadPoolExecutor(6) as pool:
        futures = [pool.submit(server.client.post, "/predict", RED) for _ in range(6)]
        eventually(lambda: batches and server.client.metric("shardline_requests_in_progress") == 6)
        release.set()
    assert [future.result().status for future in futures] == 6 * [200]
    assert max(batches) <= 2

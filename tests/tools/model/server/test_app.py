import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from model_server import read_reply
from PIL import ExifTags, Image
from processes import eventually
from square_finder import BOX, SCORE, encoded, square

from shardline.tools.model.server import bodies
from shardline.tools.model.server.batching import Batcher

RED = encoded(square("red"))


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
    answer = {"label": "red", "id": 2, "score": SCORE, "box": BOX}
    image = {"file": "", "height": 48, "width": 64, "predictions": [answer]}
    assert reply.json() == {"task": "detection", "images": [image], "skipped": []}
    assert reply.headers["Shardline-Version"] == "1"
    assert labels(client.post("/predict?min_score=0.9", RED)) == []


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
        ("/predict", RED, {"Content-Type": "multipart/form-data; boundary=x"}, 415, "--data-binary"),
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

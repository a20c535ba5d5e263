"""`shardline serve` as a process, on the detector that the stored root of format 1 has."""

import base64
import shutil
import signal
import socket
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
from command import shardline
from model_server import as_command, read_reply
from processes import eventually, listens
from square_finder import encoded, square

from shardline.core.plain_tensorflow import import_tensorflow
from shardline.models.card import read_card
from shardline.store.root import Root
from shardline.store.versions import Versions
from shardline.tools.root.rollback import roll_back

ARCHIVE = Path(__file__).parents[1] / "stored_roots/format-1.tar.xz"
CLIENTS = 16
REQUESTS = 2000
RED = encoded(square("red", 72, 96))
AS_INSTANCES = {"instances": [{"b64": base64.b64encode(RED).decode()}]}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    home = tmp_path_factory.mktemp("served")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(home, filter="data")
    return Root(str(home / "root"))


@pytest.fixture(scope="module")
def server(root):
    with as_command(root.serving("squares")) as client_and_process:
        yield client_and_process


def publish_changed(root, folder, model, change):
    """Publish a copy of version 1, once `change` has been applied to its folder."""
    shutil.copytree(root.serving("squares", 1), folder)
    change(folder)
    versions = Versions(root, "squares")
    with versions.locked():
        return versions.publish(str(folder), versions.retained[1].model_copy(update={"model": model}))


def shout(folder):
    card = read_card(str(folder))
    labels = {class_id: name.upper() for class_id, name in card.spec.labels.items()}
    card.model_copy(update={"spec": card.spec.model_copy(update={"labels": labels})}).attach(str(folder))


def test_a_port_in_use_and_a_missing_model_are_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        assert f"127.0.0.1:{port}: cannot listen" in shardline("serve", tmp_path, "--port", port, status=2).stderr
    assert "no Shardline model here" in shardline("serve", tmp_path, "--port", 0, status=2).stderr


@pytest.mark.heavy
def test_it_listens_on_loopback_and_answers_as_the_saved_model_does(root, server):
    client, process = server
    sockets = psutil.Process(process.pid).net_connections()
    assert [each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN] == ["127.0.0.1"]
    tf = import_tensorflow()
    saved_model = tf.saved_model.load(root.serving("squares", 1))
    expected = saved_model.signatures["serving_default"](image_bytes=tf.constant([RED]))
    [row] = client.post("/v1/models/squares:predict", AS_INSTANCES).json()["predictions"]
    assert row.keys() == expected.keys()
    for name, values in row.items():
        np.testing.assert_allclose(values, expected[name][0], atol=1e-5)


@pytest.mark.heavy
def test_no_request_fails_across_a_publish_a_rollback_and_a_damaged_version(root, server, tmp_path):
    client, _ = server
    answers = []
    finished = threading.Event()

    def send_requests():
        connection = client.connect()
        while not finished.is_set():
            connection.request("POST", "/predict?min_score=0", RED)
            reply = read_reply(connection)
            label = reply.json()["images"][0]["predictions"][0]["label"] if reply.status == 200 else reply.text
            answers.append((reply.status, reply.headers["Shardline-Version"], label))

    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(send_requests) for _ in range(CLIENTS)]
        try:
            eventually(lambda: answers)
            publish_changed(root, tmp_path / "loud", "loud", shout)
            eventually(lambda: answers[-1][1] == "2")
            roll_back(root, "squares", None)
            eventually(lambda: answers[-1][1] == "3")
            publish_changed(root, tmp_path / "cut", "cut", lambda folder: (folder / "saved_model.pb").write_text("cut"))
            eventually(lambda: client.metric("shardline_model_load_failures_total"))
            enough = max(REQUESTS, len(answers) + 2 * CLIENTS)
            eventually(lambda: len(answers) >= enough)
        finally:
            finished.set()
    for each in clients:
        each.result()
    _, _, label = answers[0]
    assert label in ("blue", "red")
    assert set(answers) == {(200, "1", label), (200, "2", label.upper()), (200, "3", label)}
    assert answers[-1][1] == "3"
    assert client.metric("shardline_batch_size_sum") > 2 * client.metric("shardline_batch_size_count")


@pytest.mark.heavy
def test_sigterm_lets_a_request_in_progress_finish(server):
    client, process = server
    connection = client.connect()
    connection.putrequest("POST", "/predict")
    connection.putheader("Content-Length", len(RED))
    connection.endheaders()
    eventually(lambda: client.metric("shardline_requests_in_progress") == 1)
    process.terminate()
    eventually(lambda: not listens(client.port))
    connection.send(RED)
    assert read_reply(connection).status == 200
    assert process.wait(60) == 128 + signal.SIGTERM

"""The model server on loopback: in a thread of this process, or as the command."""

import json
import threading
from contextlib import contextmanager
from http.client import HTTPConnection
from typing import NamedTuple

import uvicorn
from command import SHARDLINE
from loopback import free_port
from processes import eventually, listens, started, wait_until

from shardline.tools.model.server.app import make_app


class Reply(NamedTuple):
    status: int
    headers: object
    text: str

    def json(self):
        return json.loads(self.text)


class Client:
    def __init__(self, port):
        self.port = port
        self.address = f"http://127.0.0.1:{port}"

    def connect(self):
        return HTTPConnection("127.0.0.1", self.port, timeout=120)

    def get(self, path):
        return self.send("GET", path)

    def post(self, path, body, headers=None):
        """A dict is sent as JSON."""
        return self.send("POST", path, json.dumps(body) if isinstance(body, dict) else body, headers)

    def send(self, method, path, body=None, headers=None):
        connection = self.connect()
        try:
            connection.request(method, path, body, headers or {})
            return read_reply(connection)
        finally:
            connection.close()

    def metric(self, name):
        lines = self.get("/metrics").text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(f"{name} "))


def read_reply(connection):
    response = connection.getresponse()
    return Reply(response.status, response.headers, response.read().decode())


@contextmanager
def in_thread(versions, name, limits, metrics, origins=(), capture=None):
    port = free_port()
    app = make_app(versions, name, limits, metrics, origins, capture)
    server = uvicorn.Server(uvicorn.Config(app, port=port, lifespan="off", ws="none", log_config=None))
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    eventually(lambda: server.started)
    try:
        yield Client(port)
    finally:
        server.should_exit = True
        thread.join()


@contextmanager
def as_command(model, *options):
    """A client, and the process."""
    port = free_port()
    with started(SHARDLINE, "serve", model, "--port", port, *options) as process:
        wait_until(lambda: listens(port), process)
        yield Client(port), process

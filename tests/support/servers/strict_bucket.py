"""gcp-storage-emulator behind a proxy that adds what it lacks: preconditions, paging, and faults on request."""

import http.client
import itertools
import json
import logging
import re
import threading
import uuid
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest
from gcp_storage_emulator.server import create_server
from loopback import free_port, serving


class Call(NamedTuple):
    kind: str  # list, describe, download, upload, copy, delete or other
    name: str  # of the object
    query: dict


def _parse_call(method, address, body):
    parts = urlsplit(address)
    query = dict(parse_qsl(parts.query))
    name = query.get("name", "")
    if "/o/" in parts.path:
        name = unquote(parts.path.rpartition("/o/")[2])

    if parts.path.startswith("/upload/"):
        name_in_body = re.search(rb'"name": ("(?:[^"\\]|\\.)*")', body[:4096])
        if method == "POST" and name_in_body:
            name = json.loads(name_in_body[1])
        return Call("upload", name, query)
    if "/rewriteTo/" in parts.path:
        return Call("copy", name, query)
    if method == "GET" and parts.path.endswith("/o"):
        return Call("list", query.get("prefix", ""), query)
    if not name:
        return Call("other", name, query)
    if query.get("alt") == "media":
        return Call("download", name, query)
    kinds = {"GET": "describe", "DELETE": "delete"}
    return Call(kinds.get(method, "other"), name, query)


def flipped(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


def is_cut_off(handler, body):
    return len(body) < int(handler.headers.get("Content-Length") or 0)


class RecordedBucket:
    """`fault(call)` may return a status, "drop" (done, but the answer breaks off) or "corrupt"."""

    def forget_calls(self):
        self.calls = []
        self.faults = []
        self.fault = lambda call: None

    def record(self, call):
        """Note the call, and return the fault that it is to meet."""
        self.calls.append(call)
        fault = self.fault(call)
        if fault:
            self.faults.append(fault)
        return fault

    def names(self, kind):
        return [call.name for call in self.calls if call.kind == kind]

    def fail_once(self, kind, fault):
        left = [fault]
        self.fault = lambda call: left.pop() if left and call.kind == kind else None


class StrictBucket(RecordedBucket):
    endpoint_variable = "STORAGE_EMULATOR_HOST"

    def __init__(self, emulator_port):
        self._port = emulator_port
        self._lock = threading.Lock()
        self._generations = {}  # by bucket and object name
        self._finished = {}  # the last answer of each resumable upload, which the emulator would forget
        self._new_generations = itertools.count(1)
        self.reset()

    def reset(self):
        """Start again with a new, empty bucket."""
        self.forget_calls()
        self.page_size = 7
        self.only_listed = []  # names that Cloud Storage allows, but the emulator cannot hold
        self.name = f"test-{uuid.uuid4().hex[:8]}"
        self.location = f"gs://{self.name}"
        body = json.dumps({"name": self.name}).encode()
        status, _, _ = self._forward("POST", "/storage/v1/b", body, {"Content-Type": "application/json"})
        assert status == 200

    def _forward(self, method, address, body, headers):
        connection = http.client.HTTPConnection("127.0.0.1", self._port)
        connection.request(method, address, body, headers)
        response = connection.getresponse()
        kept = {name: value for name, value in response.getheaders() if name.lower() != "content-length"}
        return response.status, response.read(), kept

    def answer(self, handler, body):
        if is_cut_off(handler, body):
            return
        call = _parse_call(handler.command, handler.path, body)
        with self._lock:
            fault = self.record(call)
            if isinstance(fault, int):
                status, content, headers = _refusal(fault, "Injected by the test.")
            else:
                if fault == "corrupt" and body:
                    body = flipped(body)
                status, content, headers = self._forward_strictly(call, handler, body)
        if fault == "drop" and not content:
            handler.close_connection = True
            return
        if fault == "corrupt" and not body:
            content = flipped(content)
        handler.reply(status, content, headers, cut_off=fault == "drop")

    def _forward_strictly(self, call, handler, body):
        key = self.name, call.name
        current = self._generations.get(key, 0)
        if "upload_id" not in call.query and int(call.query.get("ifGenerationMatch", current)) != current:
            return _refusal(412, "The precondition does not hold.")
        if call.query.get("upload_id") in self._finished:
            return self._finished[call.query["upload_id"]]
        if call.kind == "download" and int(call.query.get("generation", current)) != current:
            return _refusal(404, "No such generation.")
        status, content, headers = self._forward(handler.command, handler.path, body, dict(handler.headers))
        if status == 409:
            return _refusal(400, "Provided CRC32C doesn't match calculated CRC32C.")
        if call.kind == "download":
            headers["X-Goog-Generation"] = current
        elif call.kind == "delete":
            self._generations.pop(key, None)
        elif status == 200 and call.kind == "list":
            return status, self._page(json.loads(content), call.query), headers
        elif status == 200 and call.kind != "download" and content.startswith(b"{"):
            content = self._with_generation(call, json.loads(content))
            if "upload_id" in call.query:
                self._finished[call.query["upload_id"]] = status, content, headers
        return status, content, headers

    def _with_generation(self, call, answer):
        resource = answer.get("resource", answer)
        key = self.name, resource.get("name")
        if call.kind in ("upload", "copy"):
            self._generations[key] = next(self._new_generations)
        resource["generation"] = str(self._generations.get(key, 0))
        resource.pop("mediaLink", None)  # it would name the emulator's own generation
        return answer

    def _page(self, listing, query):
        """One page of the emulator's whole listing. A prefix is an entry without an item."""
        entries = {item["name"]: item for item in listing["items"]} | dict.fromkeys(listing["prefixes"])
        prefix = query.get("prefix", "")
        entries |= {name: {"name": name, "size": "1"} for name in self.only_listed if name.startswith(prefix)}
        rest = sorted(name for name in entries if name > query.get("pageToken", ""))
        names = rest[: min(self.page_size, int(query.get("maxResults", 1000)))]
        page = {
            "items": [entries[name] for name in names if entries[name]],
            "prefixes": [name for name in names if not entries[name]],
        }
        if len(rest) > len(names):
            page["nextPageToken"] = names[-1]
        return page


def _refusal(status, message):
    return status, {"error": {"code": status, "message": message}}, {}


@contextmanager
def strict_bucket(cache):
    """A new, empty bucket that this process and its children reach at gs://."""
    port = free_port()
    logging.getLogger("gcp_storage_emulator.storage").setLevel(logging.CRITICAL)  # it takes every 404 for an error
    emulator = create_server("127.0.0.1", port, in_memory=True)
    emulator._storage._write_config_to_file = lambda: None  # it would serialise every object's metadata on each write
    emulator.start()
    try:
        bucket = StrictBucket(port)
        with serving(bucket) as address, pytest.MonkeyPatch.context() as patch:
            patch.setenv("STORAGE_EMULATOR_HOST", address)
            patch.setenv("XDG_CACHE_HOME", str(cache))
            yield bucket
    finally:
        emulator.stop()

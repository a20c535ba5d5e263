import random
from pathlib import Path

import pytest
from huggingface_hub import constants
from loopback import free_port, serving
from poor_link import poor_link

from shardline.core.errors import InputError, ShardlineError
from shardline.core.progress import Progress
from shardline.models.weights import download

WEIGHTS = random.Random(0).randbytes(1_000_000)


class Server:
    def __init__(self, status=200, knows_ranges=True, drops=0):
        self.status = status
        self.knows_ranges = knows_ranges
        self.drops = drops
        self.starts = []

    def answer(self, handler, body):
        if self.status != 200:
            handler.reply(self.status)
            return
        start = int(handler.headers.get("Range", "bytes=0-")[6:-1]) if self.knows_ranges else 0
        self.starts.append(start)
        handler.reply(206 if start else 200, WEIGHTS[start:], {"ETag": '"1"'}, cut_off=len(self.starts) <= self.drops)


@pytest.fixture(autouse=True)
def _empty_caches_and_no_waiting(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    monkeypatch.setattr(download, "FIRST_CONTACT_SECONDS", 0.001)


def from_hub_at(address, monkeypatch):
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}")
    return download.from_hub("maker/network", "0" * 40, Progress())


def from_web_at(address, monkeypatch):
    return download.from_web(f"{address}/weights.h5?signature=secret", Progress())


@pytest.mark.parametrize("fetch", [from_hub_at, from_web_at])
@pytest.mark.parametrize(("status", "exit_status"), [(401, 2), (403, 2), (404, 2), (429, 1), (500, 1), (503, 1)])
def test_a_refusal_keeps_its_cause_and_a_passing_one_is_no_bad_input(fetch, status, exit_status, monkeypatch):
    with serving(Server(status)) as address, pytest.raises(ShardlineError, match=rf"\(.*\b{status}\b") as caught:
        fetch(address, monkeypatch)
    assert caught.value.exit_status == exit_status
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("fetch", [from_hub_at, from_web_at])
def test_no_connection_is_no_bad_input(fetch, monkeypatch):
    with pytest.raises(ShardlineError, match=r"Connection refused.*model\.weights=PATH") as caught:
        fetch(f"http://127.0.0.1:{free_port()}", monkeypatch)
    assert caught.value.exit_status == 1


@pytest.mark.parametrize("fetch", [from_hub_at, from_web_at])
def test_a_certificate_that_does_not_verify_is_the_users_to_fix(fetch, monkeypatch, tmp_path):
    with (
        serving(Server()) as address,
        poor_link(address, tmp_path / "own.pem") as link,
        pytest.raises(InputError, match="CERTIFICATE_VERIFY_FAILED"),
    ):
        fetch(link.address, monkeypatch)


def test_offline_mode_is_the_users_to_fix(monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match="offline"):
        from_hub_at(f"http://127.0.0.1:{free_port()}", monkeypatch)


@pytest.mark.parametrize(("knows_ranges", "starts"), [(True, [0, 500_000, 750_000]), (False, [0, 0, 0])])
def test_a_download_goes_on_from_where_it_stopped_if_the_server_can(knows_ranges, starts, monkeypatch):
    server = Server(knows_ranges=knows_ranges, drops=2)
    with serving(server) as address:
        assert Path(from_web_at(address, monkeypatch)).read_bytes() == WEIGHTS
    assert server.starts == starts

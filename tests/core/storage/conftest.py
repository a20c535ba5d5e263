import pytest
from strict_bucket import strict_bucket


@pytest.fixture(scope="module")
def _server(tmp_path_factory):
    with strict_bucket(tmp_path_factory.mktemp("cache")) as server:
        yield server


@pytest.fixture
def bucket(_server):
    """An empty bucket at gs://, served by an emulator on loopback."""
    _server.reset()
    return _server

"""Real servers and images. `setup.sh` installs what they need; a missing part fails its tests."""

import os
from pathlib import Path

import pytest
from loopback import free_port
from podman_engine import PodmanEngine
from processes import started, wait_until
from s3_server import s3_bucket
from strict_bucket import strict_bucket

from shardline.core.progress import Progress
from shardline.core.settings.schema import ModelSettings
from shardline.models.weights.source import find_weights
from shardline.tools.data.demo import write_demo_data


@pytest.fixture(scope="session")
def podman(tmp_path_factory):
    """Podman, also as the Docker engine of this process and its children."""
    socket = tmp_path_factory.mktemp("podman") / "socket"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CONTAINERS_CONF", str(Path(__file__).with_name("containers.conf")))
        patch.setenv("DOCKER_HOST", f"unix://{socket}")
        with started("podman", "system", "service", "--time=0", os.environ["DOCKER_HOST"]) as service:
            wait_until(socket.exists, service)
            yield PodmanEngine()


@pytest.fixture
def _weights_in_place(monkeypatch):
    from huggingface_hub.constants import HF_HUB_CACHE

    monkeypatch.setenv("HF_HUB_CACHE", HF_HUB_CACHE)  # a bucket moves the user's cache; the weights stay
    find_weights(ModelSettings(), Progress())


@pytest.fixture
def s3(tmp_path, _weights_in_place):
    with s3_bucket(tmp_path / "cache") as server:
        yield server


@pytest.fixture
def bucket(tmp_path, monkeypatch, _weights_in_place):
    # TensorFlow's own client knows no emulator. Should it be handed a gs:// path, it finds a closed port.
    monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "localhost,127.0.0.1")
    with strict_bucket(tmp_path / "cache") as server:
        yield server


@pytest.fixture
def shapes(tmp_path):
    write_demo_data(str(tmp_path / "shapes"), 30)
    return tmp_path / "shapes"

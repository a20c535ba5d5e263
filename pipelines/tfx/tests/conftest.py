"""These tests run in TFX's environment, and reach Shardline only through its executable and its image."""

import os
import subprocess
from pathlib import Path

import pytest

os.environ["NO_GCE_CHECK"] = "true"

CHECKOUT = Path(__file__).parents[3]


@pytest.fixture(scope="session")
def shardline():
    return Path(os.environ.get("SHARDLINE") or CHECKOUT / ".venv/bin/shardline").absolute()


@pytest.fixture(scope="session")
def shardline_python(shardline):
    """Runs a script in Shardline's environment, and returns what it prints."""

    def evaluate(script, *arguments):
        command = [shardline.with_name("python"), "-c", script, *arguments]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()

    return evaluate


@pytest.fixture(scope="session")
def shapes(tmp_path_factory, shardline_python):
    folder = tmp_path_factory.mktemp("data") / "shapes, 'round' & $flat"
    script = "import sys; from shardline.tools.data.demo import write_demo_data; write_demo_data(sys.argv[1], 30)"
    shardline_python(script, folder)
    return folder


@pytest.fixture(scope="session")
def image():
    """The image of the integration tests. After them its layers are there already."""
    from podman_engine import PodmanEngine

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CONTAINERS_CONF", str(CHECKOUT / "tests/integration/containers.conf"))
        yield os.environ.get("SHARDLINE_IMAGE") or PodmanEngine().image("cpu")

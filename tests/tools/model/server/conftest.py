from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
from model_server import in_thread
from publishing import publish
from square_finder import SquareFinder
from wary_finder import WaryFinder

from shardline.core.errors import bad_input
from shardline.store.root import Root
from shardline.tasks import TASKS
from shardline.tools.model.server import versions as versions_module
from shardline.tools.model.server.capture import Capture
from shardline.tools.model.server.limits import Limits
from shardline.tools.model.server.metrics import Metrics
from shardline.tools.model.server.versions import ModelVersions


def open_by_name(folder):
    """A published model's files hold its name: "classifier", "damaged", a task, or its label for red squares."""
    name = Path(folder, "saved_model.pb").read_text()
    if name == "damaged":
        raise bad_input(folder, "the SavedModel is damaged", "Copy it again.")
    if name == "classifier":
        return SquareFinder(folder, "classification")
    if name in TASKS:
        return WaryFinder(folder, name)
    return SquareFinder(folder, labels={1: "blue", 2: name})


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setattr(versions_module, "open_runtime", open_by_name)
    return Root(str(tmp_path / "root"))


@pytest.fixture
def start(root):
    """Publishes a model as `pets`, and serves it. Versions change only when a test calls `refresh`."""
    with ExitStack() as stack:

        def start_server(model="red", name="pets", origins=(), folder=None, budget=10**6, **limits):
            publish(root, model)
            metrics = Metrics()
            notes = []
            versions = ModelVersions(root.serving("pets"), metrics, notes.append)
            limits = Limits(**({"body_bytes": 1_000_000, "pixels": 1_000_000} | limits))
            capture = folder and stack.enter_context(Capture(str(folder), budget, metrics, notes.append))
            client = stack.enter_context(in_thread(versions, name, limits, metrics, origins, capture))
            return SimpleNamespace(client=client, versions=versions, notes=notes)

        yield start_server

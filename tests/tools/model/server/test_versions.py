import shutil
from pathlib import Path

import pytest
from publishing import publish
from square_finder import encoded, square

from shardline.core.errors import InputError
from shardline.tools.model.server import versions as versions_module
from shardline.tools.model.server.metrics import Metrics
from shardline.tools.model.server.versions import ModelVersions
from shardline.tools.root.rollback import roll_back


def answering(server):
    """The version and the model that answer once the server has looked for others."""
    server.versions.refresh()
    reply = server.client.post("/predict", encoded(square("red")))
    return int(reply.headers["Shardline-Version"]), reply.json()["images"][0]["predictions"][0]["label"]


def states(server):
    statuses = server.client.get("/v1/models/pets").json()["model_version_status"]
    return [(status["version"], status["state"], status["status"]["error_code"]) for status in statuses]


def test_it_follows_a_publish_a_rollback_and_a_deletion(start, root):
    server = start("first")
    publish(root, "second")
    assert answering(server) == (2, "second")
    roll_back(root, "pets", None)
    assert answering(server) == (3, "first")
    assert states(server) == [("3", "AVAILABLE", "OK"), ("2", "END", "OK"), ("1", "END", "OK")]
    shutil.rmtree(root.serving("pets", 3))
    assert answering(server) == (2, "second")
    shutil.rmtree(root.location)
    assert answering(server) == (2, "second")


def test_a_version_that_does_not_load_is_reported_once_and_tried_again_when_it_changes(start, root):
    server = start("first")
    publish(root, "damaged")
    assert [answering(server), answering(server)] == 2 * [(1, "first")]
    assert states(server) == [("2", "END", "UNKNOWN"), ("1", "AVAILABLE", "OK")]
    [note] = server.notes
    assert "Version 2 does not load" in note
    assert server.client.metric("shardline_model_load_failures_total") == 1
    Path(root.serving("pets", 2), "saved_model.pb").write_text("mended")
    assert answering(server) == (2, "mended")

    Path(root.serving("pets", 2), "saved_model.pb").write_text("damaged")
    assert answering(server) == (2, "mended")
    assert states(server)[0] == ("2", "AVAILABLE", "OK")


def test_an_unchanged_version_that_failed_is_tried_again_later(start, root, monkeypatch):
    server = start("first")
    publish(root, "damaged")
    server.versions.refresh()
    monkeypatch.setattr(versions_module, "RETRY_SECONDS", 0)
    server.versions.refresh()
    assert len(server.notes) == 2


def test_at_the_start_it_takes_the_highest_version_that_loads_or_the_one_that_is_named(root):
    def open_versions(*number):
        return ModelVersions(root.serving("pets", *number), Metrics(), lambda note: None)

    publish(root, "damaged")
    with pytest.raises(InputError, match="none of its versions"):
        open_versions()
    for model in ("second", "third", "damaged"):
        publish(root, model)
    Path(root.serving("pets", 5), "variables").mkdir(parents=True)  # still being copied
    assert open_versions().current.version == 3
    named = open_versions(2)
    assert (named.name, named.current.version) == ("pets", 2)

"""What a model says of the run that made it."""

import json

from networks import spec_of

from shardline.core.settings.loading import load_settings
from shardline.inference.runtimes.metadata import metadata_of
from shardline.models.card import ModelCard

PRIVATE = {
    "cluster.env": {"TOKEN": "private"},
    "beam.options": ["--token=private"],
    "data.more": ["/private"],
    "data.label_map": "private.pbtxt",
    "data.group_by": "private",
    "model.weights": "https://user:private@example.org/weights.h5",
    "train.tpu": "grpc://private",
}


def test_neither_a_new_card_nor_the_export_of_an_older_one_holds_paths_or_tokens():
    settings = load_settings(None, PRIVATE | {"data.classes": {"kitten": "cat"}, "train.steps": 7})
    stored = {
        "format_version": 3,
        "spec": spec_of("detection").model_dump(),
        "settings": settings.model_dump(mode="json"),
    }
    assert json.dumps(stored).count("private") == len(PRIVATE)
    for card in (ModelCard(**stored), ModelCard.parse(json.dumps(stored).encode(), "older")):
        assert "private" not in json.dumps(metadata_of(card))
        assert card.settings["data"] == {"classes": {"kitten": "cat"}}
        assert card.settings["train"]["steps"] == 7

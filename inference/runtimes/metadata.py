"""What an ONNX or OpenVINO file says about its model. Every value is JSON."""

import json

from shardline.core.errors import InputError, bad_input
from shardline.core.storage.stored import DamagedFile
from shardline.models.card import ModelCard

CARD_KEY = "shardline"
EXPORT_AGAIN = "Copy it again, or write it again with `shardline export`."


def metadata_of(card: ModelCard) -> dict[str, str]:
    """The labels and thresholds also stand alone, for programs that know nothing of Shardline."""
    values = {"labels": card.spec.labels, "thresholds": card.thresholds, CARD_KEY: card.model_dump()}
    return {key: json.dumps(value) for key, value in values.items()}


def card_from(stored: str | None, location: str) -> ModelCard:
    """`stored` is the file's value for CARD_KEY."""
    if stored is None:
        raise bad_input(location, "this model has no Shardline metadata", "Give a file that `shardline export` wrote.")
    try:
        return ModelCard.parse(stored.encode(), location)
    except DamagedFile as error:
        raise damaged(location) from error


def damaged(location: str) -> InputError:
    return bad_input(location, "the exported model is damaged or incomplete", EXPORT_AGAIN)

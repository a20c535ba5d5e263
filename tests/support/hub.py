"""Published weights, where this machine's hub has them. A mirror may carry only some models."""

import pytest

from shardline.core.errors import InputError
from shardline.core.progress import Progress
from shardline.core.settings.schema import ModelSettings
from shardline.core.storage.retries import causes
from shardline.models.weights.source import find_weights


def published_weights(name):
    try:
        return find_weights(ModelSettings(name=name), Progress())
    except InputError as error:
        if any(getattr(getattr(cause, "response", None), "status_code", 0) in (403, 404) for cause in causes(error)):
            pytest.skip(f"this machine's hub lacks the weights of {name}")
        raise

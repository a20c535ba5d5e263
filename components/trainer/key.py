"""The key of the Trainer's artifact."""

from shardline.core.settings.schema import Settings
from shardline.models.catalog import find_model
from shardline.models.weights.source import Weights
from shardline.store.keys import model_key
from shardline.store.manifests import Records


def trainer_key(records: Records, weights: Weights, identity: str, settings: Settings) -> str:
    """`identity` stands for the weights."""
    recipe = find_model(weights.model_name, records.task).recipe
    return model_key(records.key, weights.model_name, identity, settings, recipe)

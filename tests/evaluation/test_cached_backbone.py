"""Scoring on kept features, against the serving signature of real SavedModels."""

import numpy as np
import pytest
from networks import spec_of

from shardline.core.progress import Progress
from shardline.evaluation.cached_backbone import with_cached_backbone
from shardline.inference.runtimes.tensorflow import SavedModelRuntime
from shardline.models.card import ModelCard
from shardline.models.graph.saved_model import save_model
from shardline.models.networks.build import build_network
from shardline.models.runtime import keras
from shardline.store.feature_files import FeatureFiles

AMPLE = 10**9
SIZES = [(50, 70), (90, 40), (70, 50)]
IMAGES = [np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8) for size in SIZES]  # two have equal bytes


def saved(network, folder):
    save_model(network, str(folder), frozen_backbone=True)
    ModelCard(spec=network.spec, settings={}).attach(str(folder))
    return SavedModelRuntime(str(folder))


def shaken(variables):
    rng = np.random.default_rng(1)
    for variable in variables:
        variable.assign_add(rng.uniform(0, 0.02, variable.shape).astype(np.float32))


def files_in(cache):
    return {file: file.stat().st_ino for file in cache.glob("*.features")}


def predict_as_served(runtime, cache, budget=AMPLE):
    found = with_cached_backbone(runtime, FeatureFiles(cache, Progress()), budget, len(IMAGES)).predict(IMAGES)
    assert found == runtime.predict(IMAGES)
    return found


@pytest.mark.parametrize(
    ("task", "name"),
    [
        ("classification", "resnet18"),
        pytest.param("detection", "dinov2-small", marks=pytest.mark.heavy),
        pytest.param("detection", "two-stage-resnet18", marks=pytest.mark.heavy),
    ],
)
def test_another_head_reuses_them_and_another_backbone_does_not(task, name, tmp_path):
    keras.utils.set_random_seed(0)
    network = build_network(spec_of(task, name))
    cache = tmp_path / "cache"
    first = saved(network, tmp_path / "first")
    predict_as_served(first, cache, budget=1000)
    assert not files_in(cache)
    predictions = predict_as_served(first, cache)
    files = files_in(cache)
    assert len(files) == len(IMAGES)

    shaken(network.variables["top"])
    assert predict_as_served(saved(network, tmp_path / "second"), cache) != predictions
    assert files_in(cache) == files

    shaken(network.variables["backbone"][:1])
    predict_as_served(saved(network, tmp_path / "third"), cache)
    assert len(files_in(cache)) == 2 * len(IMAGES)

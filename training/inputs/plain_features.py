"""A trained backbone's features for the first images of a split. The records are shuffled, so those are a sample."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from shardline.models.networks.network import Network
from shardline.store.feature_files import Arrays
from shardline.training.inputs.feature_cache import FeatureCache
from shardline.training.inputs.records import Inputs
from shardline.training.inputs.views import PLAIN, View

MOST_IMAGES = 2000
LEAST_IMAGES = 64
GIGAFLOPS_ON_A_CPU = 2000  # for features that are not cached: some seconds
AT_ONCE = 50


def plain_features(network: Network, inputs: Inputs, cache: FeatureCache | None, on_gpu: bool) -> Iterator[Arrays]:
    """In batches: as many as the `cache` has, unless that is fewer than there is time to compute."""
    gigaflops = network.family.gigaflops_at(network.spec.image_size, for_detection=network.spec.has_boxes)
    affordable = MOST_IMAGES if on_gpu else int(np.clip(GIGAFLOPS_ON_A_CPU / gigaflops, LEAST_IMAGES, MOST_IMAGES))
    images = min(inputs.images, affordable)
    if cache:
        plain = [View(image, PLAIN) for image in range(min(cache.images, MOST_IMAGES))]
        views = plain[: max(images, next((view.image for view in plain if not cache.has(view)), len(plain)))]
        yield from (cache.features(views[start : start + AT_ONCE]) for start in range(0, len(views), AT_ONCE))
        return
    for start, batch in zip(range(0, images, AT_ONCE), replace(inputs, images=images).in_order(AT_ONCE), strict=True):
        yield network.embed(batch["images"].numpy()[: images - start])

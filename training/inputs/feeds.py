"""What a phase trains and is scored on: cached features where they pay, and images otherwise."""

import math
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.core.parallel.beam import in_threads
from shardline.core.parallel.resources import usable_memory
from shardline.core.progress import Progress
from shardline.core.settings.schema import Settings
from shardline.store.keys import content_key
from shardline.store.manifests import MOST_EVAL_IMAGES, Records
from shardline.store.root import Root
from shardline.training.augmentation.operations import augmented_on_host, with_recipe_defaults, with_seeds
from shardline.training.batch import Batch
from shardline.training.hardware import Hardware
from shardline.training.inputs.feature_cache import FeatureCache, make_room
from shardline.training.inputs.records import Inputs
from shardline.training.plan import Phase
from shardline.vision.networks.network import Network
from shardline.vision.runtime import tf

MB = 1_000_000
MEMORY_SHARE = 0.4
LEAST_EPOCHS_TO_CACHE = 2
LEAST_VIEWS_IN_ALL = 120  # of all images together: so few cost little on any backbone
USES_PER_VIEW = 4  # a cached view has to be read about this often to be worth computing
FORWARD_PIXELS = 640_000  # in a batch that is only read: enough to keep the cores busy, and still in their cache


@dataclass(frozen=True)
class Feed:
    train: Iterable[Batch]
    eval: Callable[[], Iterable[Batch]]


class Feeds:
    def __init__(
        self, network: Network, hardware: Hardware, records: Records, root: Root, settings: Settings, progress: Progress
    ) -> None:
        self._network = network
        self._hardware = hardware
        self._settings = settings
        self._progress = progress
        self._records = records
        self._cache_folder = Path(storage.local_cache(root.cache("features")))
        if hardware.remote and not storage.is_remote(root.location):
            raise bad_input(root.location, "a TPU slice on other hosts cannot read this folder", "Use a gs:// root.")
        self._forward_batch = min(max(FORWARD_PIXELS // math.prod(records.image_size), 2), 32)
        megabytes = settings.train.memory_budget_mb
        budget = int(usable_memory() * MEMORY_SHARE) if megabytes is None else megabytes * MB

        def inputs(name: str) -> Inputs:
            split = records.splits[name]
            most_boxes = max(records.statistics.most_boxes, 1)
            return Inputs(network, records.shards(root, name), split.images, split.bytes, most_boxes, budget)

        self.train = inputs("train")
        held_out = inputs("eval")
        self.eval = self.nearby(replace(held_out, images=min(held_out.images, MOST_EVAL_IMAGES)))

    def nearby(self, inputs: Inputs) -> Inputs:
        """Shards in a bucket are copied to this disk where they fit. Otherwise TensorFlow streams them."""
        if self._hardware.remote or not storage.is_remote(inputs.shards[0]):
            return inputs
        self._cache_folder.mkdir(parents=True, exist_ok=True)
        if inputs.record_bytes * inputs.sharing_hosts > shutil.disk_usage(self._cache_folder).free / 2:
            return inputs
        return replace(inputs, shards=list(in_threads(storage.local_copy, inputs.shards)))

    def for_phase(self, phase: Phase, seed: int, weights_identity: str, skip: int) -> Feed:
        """The batches that follow the first `skip` steps."""
        feed = None
        if weights_identity and self._caches_features(phase):
            feed = self._cached_features(phase, seed, weights_identity, skip)
        return feed or self.images(phase, seed, skip)

    def _caches_features(self, phase: Phase) -> bool:
        if phase.trains_backbone or self._epochs(phase) < LEAST_EPOCHS_TO_CACHE:
            return False
        # An accelerator recomputes a frozen backbone faster than its host could send the features.
        return not self._hardware.accelerated and self._hardware.replicas == 1

    def _epochs(self, phase: Phase) -> float:
        return phase.steps * phase.batch_size / self.train.images

    def _views(self, phase: Phase) -> int:
        """How many augmented views of each image to cache."""
        recipe = self._network.recipe
        affordable = recipe.gigaflops_for_views / self._network.family.gigaflops
        affordable = max(affordable, math.ceil(LEAST_VIEWS_IN_ALL / self.train.images))
        return int(min(math.ceil(self._epochs(phase) / USES_PER_VIEW), recipe.cached_views, affordable))

    def images(self, phase: Phase, seed: int, skip: int = 0) -> Feed:
        def host_batches(context: tf.distribute.InputContext) -> tf.data.Dataset:
            host = context.input_pipeline_id
            hosts = context.num_input_pipelines
            share = self.nearby(self.train.for_host(host, hosts))
            first = skip * self._hardware.replicas // hosts
            batches = with_seeds(share.shuffled(phase.batch_size, seed, first), seed * hosts + host, first)
            if not self._hardware.accelerated:
                batches = augmented_on_host(self._network, self._settings.augment, batches)
            return batches.prefetch(2 * self._hardware.replicas // hosts)

        held_out = self.eval.in_order(self._forward_batch).prefetch(2)
        return Feed(self._hardware.strategy.distribute_datasets_from_function(host_batches), lambda: held_out)

    def _cached_features(self, phase: Phase, seed: int, weights_identity: str, skip: int) -> Feed | None:
        network = self._network
        augment = with_recipe_defaults(self._settings.augment, network)
        if network.features_are_maps:  # then each batch gets a new mosaic, at no cost in the backbone
            augment = augment.model_copy(update={"mosaic": 0})
        views = self._views(phase) if any(augment.model_dump().values()) else 1
        spec = network.spec
        levels = spec.anchors.min_level if spec.anchors else spec.pyramid and spec.pyramid.levels
        shared = [
            self._records.key,
            weights_identity,
            spec.architecture,
            spec.backbone,
            levels,
            self._hardware.precision,
        ]
        train_file = self._cache_folder / f"{content_key(shared, [augment, seed, views])}.features"
        eval_file = self._cache_folder / f"{content_key(shared, 'eval')}.features"

        batches = self.nearby(self.train).in_order(self._forward_batch, views)
        batches = augmented_on_host(network, augment, with_seeds(batches, seed))
        train = FeatureCache(network, batches, views * self.train.images, train_file)
        held_out = FeatureCache(network, self.eval.in_order(self._forward_batch), self.eval.images, eval_file)
        needed = train.bytes + held_out.bytes
        if not make_room(self._cache_folder, [train_file, eval_file], needed, self._settings.train.disk_budget_mb * MB):
            self._progress.note(f"{needed / MB:.0f} MB of features do not fit train.disk_budget_mb: recomputing them")
            return None
        self._progress.start(f"backbone features, {views} views", train.rows + held_out.rows)
        train.open(self._progress)
        held_out.open(self._progress)
        shuffled = train.shuffled(phase.batch_size, seed, skip)
        if network.features_are_maps:
            shuffled = augmented_on_host(network, self._settings.augment, with_seeds(shuffled, seed, skip))
        return Feed(shuffled.prefetch(4), lambda: held_out.in_order(self._forward_batch))

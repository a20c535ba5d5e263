"""Choose what a phase trains and is scored on: cached features where they pay, and images otherwise."""

import math
import shutil
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.core.parallel.overlap import in_threads
from shardline.core.parallel.resources import usable_memory
from shardline.core.progress import Progress
from shardline.core.settings.schema import AugmentSettings, Settings
from shardline.models.networks.network import Network
from shardline.models.runtime import tf
from shardline.store.feature_files import Arrays, FeatureFiles, folder_of
from shardline.store.manifests import MOST_EVAL_IMAGES, Records
from shardline.store.root import Root
from shardline.training.augmentation.operations import (
    augmented_on_host,
    augmented_without_python,
    room_for_boxes,
    with_recipe_defaults,
    with_seeds,
)
from shardline.training.devices.execution import ExecutionPlan
from shardline.training.devices.hardware import Hardware
from shardline.training.devices.memory import LEAST_FORWARD_BATCH, Workload, require_memory
from shardline.training.inputs.feature_cache import Extractor, FeatureCache
from shardline.training.inputs.feature_feed import FeatureFeed
from shardline.training.inputs.feature_table import FeatureTable, TableFeed
from shardline.training.inputs.feed import Feed, ImageFeed
from shardline.training.inputs.frozen_feed import FrozenFeed
from shardline.training.inputs.frozen_pass import FrozenPass, pays_to_compile
from shardline.training.inputs.plain_features import MOST_IMAGES, plain_features
from shardline.training.inputs.record_index import RecordIndex
from shardline.training.inputs.records import Inputs
from shardline.training.inputs.views import ViewOrder, wanted_views
from shardline.training.plan import Phase

MB = 1_000_000
MEMORY_SHARE = 0.4
DEVICE_MEMORY_SHARE = 0.4  # for cached features, on an accelerator
LEAST_EPOCHS_TO_CACHE = 2
FEATURES_SHARE = 0.6  # under a time limit, features are computed only in this first part of the phase
FORWARD_PIXELS = 640_000  # in a batch that is only read: enough to keep the cores busy, and still in their cache
FORWARD_PIXELS_ON_AN_ACCELERATOR = 2_560_000
MOST_FORWARD_BATCH = 32


class Feeds:
    def __init__(
        self, network: Network, hardware: Hardware, records: Records, root: Root, settings: Settings, progress: Progress
    ) -> None:
        self._network = network
        self._hardware = hardware
        self._settings = settings
        self._augment = with_recipe_defaults(settings.augment, network)
        self._progress = progress
        self._cache_folder = folder_of(root)
        if hardware.remote and not root.location.startswith("gs://"):
            raise bad_input(root.location, "a TPU slice on other hosts cannot read this folder", "Use a gs:// root.")
        pixels = FORWARD_PIXELS_ON_AN_ACCELERATOR if hardware.accelerated else FORWARD_PIXELS
        fitting = pixels // math.prod(records.image_size)
        self._forward_batch = min(max(fitting, LEAST_FORWARD_BATCH), MOST_FORWARD_BATCH)
        megabytes = settings.train.memory_budget_mb
        budget = int(usable_memory() * MEMORY_SHARE) if megabytes is None else megabytes * MB

        def inputs(name: str) -> Inputs:
            split = records.splits[name]
            most_boxes = max(records.statistics.most_boxes, 1)
            return Inputs(network, records.shards(root, name), split.images, split.bytes, most_boxes, budget)

        self._caches: dict[str, FeatureCache] = {}  # by split, if the latest phase had cached features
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

    def for_phase(
        self, phase: Phase, execution: ExecutionPlan, seed: int, skip: int = 0, deadline: float = math.inf
    ) -> Feed:
        """The batches that follow the first `skip` steps. `deadline` is the phase's end on the monotonic clock."""
        self._caches = {}
        needs_pixels = self._augment.mosaic and not self._network.features_are_maps
        cache_pays = self._epochs(phase) >= LEAST_EPOCHS_TO_CACHE and not needs_pixels
        if execution.feature_cache and cache_pays and (feed := self._features(phase, execution, seed, skip, deadline)):
            return feed
        require_memory(Workload(self._network.spec, phase.batch_size, phase.trains_backbone), self._hardware.capacity)
        images = self.images(phase, execution, seed, skip)
        if execution.openvino and pays_to_compile(self._network, phase.steps * phase.batch_size):
            frozen_pass = FrozenPass(self._network, self._progress)
            return FrozenFeed(images.train_batches, images.eval_batches, frozen_pass, self._network.feature_shapes())
        return images

    def plain_features(self, network: Network, split: str) -> Iterator[Arrays]:
        """After training. `network` has the trained weights."""
        inputs = self.nearby(self.train.first(MOST_IMAGES)) if split == "train" else self.eval
        return plain_features(network, inputs, self._caches.get(split), self._hardware.kind == "gpu")

    def _epochs(self, phase: Phase) -> float:
        return phase.steps * phase.batch_size * self._hardware.replicas / self.train.images

    def images(self, phase: Phase, execution: ExecutionPlan, seed: int, skip: int = 0) -> ImageFeed:
        def host_batches(context: tf.distribute.InputContext) -> tf.data.Dataset:
            host = context.input_pipeline_id
            hosts = context.num_input_pipelines
            share = self.nearby(self.train.for_host(host, hosts))
            first = skip * self._hardware.replicas // hosts
            batches = with_seeds(share.shuffled(phase.batch_size, seed, first), seed * hosts + host, first)
            room = room_for_boxes(self._augment, self.train.most_boxes)
            if execution.augmentation == "tf.data":
                batches = augmented_without_python(self._network, self._settings.augment, batches)
            elif execution.augmentation == "step":
                room = self.train.most_boxes
            else:
                batches = augmented_on_host(self._network, self._settings.augment, batches)
            batches = batches.map(lambda batch: self.train.targets.pad(batch, room))
            return batches.prefetch(2 * self._hardware.replicas // hosts)

        held_out = self.eval.in_order(self._forward_batch).prefetch(2)
        return ImageFeed(self._hardware.strategy.distribute_datasets_from_function(host_batches), held_out)

    def _features(self, phase: Phase, execution: ExecutionPlan, seed: int, skip: int, deadline: float) -> Feed | None:
        files = FeatureFiles(self._cache_folder, self._progress)
        wanted = self._wanted_views(phase)
        extractor = self._extractor(execution, wanted)
        room = files.room(self._settings.train.disk_budget_mb * MB)
        views = self._views_that_fit(execution, wanted, extractor.view_bytes, room)
        if not views:
            files.make_room(set(), 0, room)
            return None

        held_out = FeatureCache(RecordIndex(self.eval), extractor, files)
        train = FeatureCache(RecordIndex(self.nearby(self.train)), extractor, files)
        self._caches = {"train": train, "eval": held_out}
        eval_keys = set(held_out.keys(views=1))
        train_keys = list(train.keys(views))
        keys = eval_keys.union(train_keys)
        stored = files.make_room(keys, len(keys) * extractor.view_bytes, room)
        if keys - stored:
            extractor.trace()
        now = time.monotonic()
        computes_until = now + FEATURES_SHARE * (deadline - now)
        common = (self._network, self._augment, train, held_out, self.train.most_boxes, self._forward_batch)
        if execution.feature_cache == "device":
            strategy = self._hardware.strategy
            table = FeatureTable(train, views, computes_until, strategy, self._progress)
            order = ViewOrder(table.images, table.views, phase.batch_size, seed)
            return TableFeed(*common, order, strategy, table, first_batch=skip * self._hardware.replicas)
        return FeatureFeed(
            *common,
            order=ViewOrder(train.images, views, phase.batch_size, seed),
            batch_numbers=range(skip, phase.steps),
            is_ready=np.reshape([key in stored for key in train_keys], (views, train.images)),
            missing_eval_views=len(eval_keys - stored),
            computes_until=computes_until,
        )

    @property
    def _augment_of_views(self) -> AugmentSettings:
        return self._augment.model_copy(update={"mosaic": 0})

    def _extractor(self, execution: ExecutionPlan, views: int) -> Extractor:
        network = self._network
        hardware = self._hardware
        batch_size = self._forward_batch * hardware.replicas
        if execution.feature_cache == "device":
            return Extractor(network, self.train, self._augment_of_views, batch_size, accelerators=hardware.strategy)
        if execution.openvino and pays_to_compile(network, views * self.train.images + self.eval.images):
            frozen_pass = FrozenPass(network, self._progress)
            return Extractor(network, self.train, self._augment_of_views, MOST_FORWARD_BATCH, frozen_pass=frozen_pass)
        return Extractor(network, self.train, self._augment_of_views, batch_size)

    def _wanted_views(self, phase: Phase) -> int:
        if not any(self._augment_of_views.model_dump().values()):
            return 1
        network = self._network
        return wanted_views(network.recipe, network.family.gigaflops, self.train.images, self._epochs(phase))

    def _views_that_fit(self, execution: ExecutionPlan, wanted: int, view_bytes: int, disk_room: int) -> int:
        rooms: dict[str, float] = {"the disk or train.disk_budget_mb": disk_room}
        if execution.feature_cache == "device":  # the table is put together in the host's memory
            rooms["train.memory_budget_mb"] = self.train.memory_budget
            rooms["their share of the accelerator's memory"] = DEVICE_MEMORY_SHARE * self._hardware.capacity.bytes
        limit = min(rooms, key=lambda name: rooms[name])
        fitting = max((int(rooms[limit]) // view_bytes - self.eval.images) // self.train.images, 0)
        if fitting >= wanted:
            return wanted
        needed = (wanted * self.train.images + self.eval.images) * view_bytes
        outcome = f"keeping {fitting} of {wanted} views of each image" if fitting else "recomputing them"
        self._progress.note(f"{needed / MB:,.0f} MB of features do not fit {limit}: {outcome}")
        return fitting

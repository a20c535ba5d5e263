"""Label a tenth of a train split, and then three more tenths: those that `suggest` picks, or random ones.

The steps, the calibration, the thresholds and the picking are the product's. To take minutes, all trainings share one
traced network and its cached features, none is exported, and each is scored at its last step. All have the
schedule that a run would give the first tenth.
"""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from shardline.core.data.dataset import Example, count_classes
from shardline.core.data.instances import Instances
from shardline.core.progress import Progress
from shardline.core.settings.loading import load_settings
from shardline.dataset.checks.inspection import inspect_images
from shardline.dataset.reading import read_dataset
from shardline.dataset.records.encoding import Encoder
from shardline.dataset.records.shards import Shard, write_shards
from shardline.evaluation.assessment import assess
from shardline.models.card import ModelCard
from shardline.models.familiarity import unfamiliar_above
from shardline.models.sizing import choose_image_size, resize_for
from shardline.models.statistics import statistics_of
from shardline.models.weights.source import find_weights
from shardline.store.manifests import Split
from shardline.store.root import Root
from shardline.tasks import TASKS
from shardline.tools.data.audit.fold_records import FoldRecords
from shardline.tools.model.suggest.picking import judge, pick
from shardline.training.batch import Batch
from shardline.training.calibration import calibrate
from shardline.training.design import design_network
from shardline.training.devices.execution import plan_execution
from shardline.training.devices.hardware import find_hardware
from shardline.training.inputs.feed import Feed
from shardline.training.inputs.feeds import Feeds
from shardline.training.learner import Learner, snapshot
from shardline.training.plan import plan_phases

SHARE = 0.1  # of the train split, at first and in each round
ROUNDS = 3
BATCH = 32
QUIET = Progress()


class Experiment:
    """Images of the train split are known by their position in `pool`."""

    def __init__(self, data: str, root: str, overrides: dict[str, Any]) -> None:
        self._settings = settings = load_settings(None, overrides)
        self._root = Root(root)
        self._root.create()
        self._dataset = dataset = read_dataset(data, settings.data, progress=QUIET)
        self._task = TASKS[dataset.task]
        self.pool, self._held_out = dataset.split("train"), dataset.split("eval")
        self._facts = inspect_images([example.source for example in self.pool], QUIET, None, {})
        size = choose_image_size(dataset, settings)
        self._encoder = Encoder(dataset.labels, resize_for(dataset.task, size), self._root.cache("resized"))
        self._records = FoldRecords(
            task=dataset.task,
            labels=dict(dataset.labels),
            image_size=size,
            statistics=statistics_of(dataset, size),
            splits={},
            resized=0,
            findings=[],
        )
        hardware = find_hardware(settings.train, tpu=None)
        weights = find_weights(settings.model, QUIET)
        self._spec = design_network(self._records, weights)
        self._learner = Learner(self._spec, weights, hardware, settings.train.seed)
        self._rewind = snapshot(self._learner.network.variables["top"])
        [self._phase] = plan_phases(self._spec, settings, round(SHARE * len(self.pool)), pretrained=True)
        self._execution = plan_execution(hardware, self._phase, self._spec)
        self._plain = {"train": self._features_of(self.pool), "eval": self._features_of(self._held_out)}

    def train(self, labelled: Sequence[int], seed: int) -> tuple[float, ModelCard, list[Instances]]:
        """The eval score, and what `suggest` needs: the model's card and its predictions for the whole pool."""
        examples = [self.pool[position] for position in labelled]
        self._rewind()
        with tempfile.TemporaryDirectory() as folder, closing(self._feed(examples, examples[:1], folder, seed)) as feed:
            step = self._learner.fit(self._phase, self._execution, self._settings, feed, QUIET)

        def features_of(split: str) -> Iterator[Batch]:
            return (batch["features"] for batch in self._batches(split, labelled if split == "train" else None))

        with step.averaged():
            calibrate(self._learner.network, features_of, self._held_out)
            of_eval, of_pool = self._predictions("eval"), self._predictions("train")
        assessment = assess(self._task, self._dataset.labels, {"eval": self._held_out}, of_eval)
        card = ModelCard(
            spec=self._spec,
            settings={},
            thresholds=dict(assessment.thresholds),
            unfamiliar_above=unfamiliar_above(of_eval),
            class_counts=count_classes(examples),
        )
        return assessment.metrics["eval"][self._task.metric] or 0, card, of_pool

    def suggested(self, among: Sequence[int], count: int, card: ModelCard, predictions: list[Instances]) -> list[int]:
        candidates = (judge(own, card, predictions[own], self._facts[own].thumbnail) for own in among)
        return [candidate.item for candidate in pick(candidates, count)]

    def _feed(self, train: list[Example], held_out: list[Example], folder: str, seed: int) -> Feed:
        splits = {}
        for name, examples in (("train", train), ("eval", held_out)):
            shard = Shard(str(Path(folder, name)), examples, task=self._dataset.task)
            [written] = write_shards([shard], self._encoder, QUIET)
            splits[name] = Split(images=written.images, bytes=written.bytes, shards=[written.location])
        records = self._records.model_copy(update={"splits": splits})
        feeds = Feeds(self._learner.network, self._learner.hardware, records, self._root, self._settings, QUIET)
        feeds.eval = replace(feeds.eval, images=len(held_out))  # all of them, where a run scores a sample
        return feeds.for_phase(self._phase, self._execution, seed)

    def _features_of(self, examples: list[Example]) -> list[Batch]:
        """Each image's own, with its extent."""
        rows = []
        with tempfile.TemporaryDirectory() as folder, closing(self._feed(examples[:1], examples, folder, 0)) as feed:
            for batch in feed.eval():
                columns = batch["features"] | {"extents": np.asarray(batch["extents"])}
                rows += [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        return rows[: len(examples)]

    def _batches(self, split: str, positions: Sequence[int] | None = None) -> Iterator[Batch]:
        rows = self._plain[split] if positions is None else [self._plain[split][own] for own in positions]
        for start in range(0, len(rows), BATCH):
            columns = {name: np.stack([row[name] for row in rows[start : start + BATCH]]) for name in rows[0]}
            yield {"extents": columns.pop("extents"), "features": columns}

    def _predictions(self, split: str) -> list[Instances]:
        outputs = (self._learner.network.served(**batch) for batch in self._batches(split))
        return [prediction for batch in outputs for prediction in self._task.read_outputs(batch)]


def curves(data: str, root: str, settings: dict[str, Any], seeds: list[int]) -> dict[str, list[list[float]]]:
    """For each way of picking and each seed, the eval score before the first round and after each."""
    experiment = Experiment(data, root, settings)
    count = round(SHARE * len(experiment.pool))
    found: dict[str, list[list[float]]] = {"suggest": [], "random": []}
    for seed in seeds:
        order = np.random.default_rng(seed).permutation(len(experiment.pool)).tolist()
        first = experiment.train(order[:count], seed)
        for method, of_method in found.items():
            labelled = order[:count]
            score, card, predictions = first
            scores = [score]
            for _ in range(ROUNDS):
                others = [position for position in order if position not in labelled]
                is_random = method == "random"
                labelled += others[:count] if is_random else experiment.suggested(others, count, card, predictions)
                score, card, predictions = experiment.train(labelled, seed)
                scores.append(score)
            print(f"seed {seed}, {method}: {np.round(scores, 3)}", flush=True)
            of_method.append(scores)
    return found

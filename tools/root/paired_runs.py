"""Score two runs' models on the same images, from the predictions that the root keeps. No model is run."""

from collections.abc import Set
from contextlib import suppress

from shardline.core.data.instances import Instances
from shardline.core.data.spool import Spool, selected
from shardline.core.storage.stored import DamagedFile
from shardline.models.card import read_card
from shardline.models.lineage import seen_among, trained_on
from shardline.store.manifests import SERVING_FOLDER, DamagedArtifact, Evaluation, Examples
from shardline.store.predictions import DamagedPredictions, PredictionCache, model_digest, read_file
from shardline.store.root import Root
from shardline.store.runs import Run
from shardline.tasks import TASKS
from shardline.tools.model.comparing import PairedScores, Predictions, compare


def paired_scores(first: Run, second: Run) -> dict[str, PairedScores]:
    """By split, with the later run's images and labels. A split is missing if no image of it serves for both."""
    examples = max(first, second, key=lambda run: run.record.started).output(Examples)
    evaluations = [evaluation for run in (first, second) if (evaluation := run.output(Evaluation))]
    if not examples or len(evaluations) < 2 or evaluations[0].metric != evaluations[1].metric:
        return {}
    root = first.root
    try:
        dataset = examples.load(root)
        held_out = {split: dataset.split(split) for split in ("eval", "test")}
        md5s = {example.md5 for images in held_out.values() for example in images}
        baseline, candidate = (_Kept(root, evaluation, md5s) for evaluation in evaluations)
    except (DamagedArtifact, DamagedFile, FileNotFoundError):  # their settings can still be compared
        return {}

    by_split = {}
    in_both = baseline.positions.keys() & candidate.positions.keys()
    for split, images in held_out.items():
        usable = in_both - seen_among(images, baseline.trained | candidate.trained)
        if same := [example for example in images if example.md5 in usable]:
            order = [example.md5 for example in same]
            by_split[split] = compare(
                TASKS[dataset.task], same, dataset.labels, baseline.of(order), candidate.of(order)
            )
    return by_split


class _Kept:
    """What the root keeps of one model's predictions on the images with these MD5s."""

    def __init__(self, root: Root, evaluation: Evaluation, md5s: Set[str]) -> None:
        model = evaluation.path(root, SERVING_FOLDER)
        self.trained = trained_on(model)
        self.positions: dict[str, int] = {}  # in the spool, by the image's MD5
        self._labels = read_card(model).spec.labels
        self._spool: Spool[Instances] = Spool()
        for file in PredictionCache.of(root, evaluation.model, model_digest(model)).files():
            with suppress(DamagedPredictions):  # its images count as not predicted on
                for md5, found in read_file(file).items():
                    if md5 in md5s and md5 not in self.positions:
                        self.positions[md5] = self._spool.add(found)

    def of(self, md5s: list[str]) -> Predictions:
        return Predictions(self._labels, selected(self._spool, [self.positions[md5] for md5 in md5s]))

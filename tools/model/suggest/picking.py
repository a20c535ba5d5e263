"""What an image is worth as the next one to label, and the choice of several that are unlike each other."""

import statistics
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from shardline.core.data.instances import Instances
from shardline.core.text.display import counted, quoted
from shardline.dataset.checks.duplicates import are_near_copies
from shardline.dataset.checks.thumbnails import colours_of
from shardline.inference.uncertainty import UNCERTAIN_ABOVE, uncertainty
from shardline.models.card import ModelCard
from shardline.tasks import TASKS
from shardline.tasks.detection.thresholds import FALLBACK_THRESHOLD

# What an image is worth beside its uncertainty, which is at most 1.
WORTH_OF_ANY = 0.02
WORTH_OF_UNFAMILIAR = 0.5
WORTH_OF_RARE = 0.25
RARE_BELOW = 0.5  # of the median class's training boxes or images
SOME_DOUBT = 0.25  # less uncertainty is no reason
LEAST_KEPT = 500  # candidates. Three times as many are in memory at most

Item = TypeVar("Item")


class Candidate(NamedTuple, Generic[Item]):
    item: Item
    worth: float
    reason: str
    embedding: np.ndarray
    colours: np.ndarray  # of its thumbnail


def judge(item: Item, card: ModelCard, prediction: Instances, thumbnail: bytes) -> Candidate[Item]:
    """`prediction` is the whole one, before any threshold."""
    doubt = uncertainty(card, prediction)
    worth = WORTH_OF_ANY + doubt
    reasons = []
    if card.is_unfamiliar(prediction):
        worth += WORTH_OF_UNFAMILIAR
        reasons.append("unlike the training images")
    if doubt > SOME_DOUBT:
        reasons.append(f"{'unsure' if doubt > UNCERTAIN_ABOVE else 'some doubt'} {_closest_call(card, prediction)}")

    task = TASKS[card.spec.task]
    labels = card.spec.labels
    answers = Counter(task.answers(prediction, card.thresholds).classes.tolist())
    sizes = {class_id: card.class_counts.get(class_id, 0) + 1 for class_id in labels}
    usual_size = statistics.median(sizes.values())
    rarest = min(answers, key=sizes.__getitem__, default=None)
    if rarest is not None and sizes[rarest] < RARE_BELOW * usual_size:
        worth += WORTH_OF_RARE
        reasons.append(f"may show the rare class {quoted(labels[rarest])}")
    if task.has_boxes and answers:
        # A detector learns from boxes, and its score weighs all classes alike. Doubt alone does no better than chance.
        growth = {class_id: boxes * usual_size / sizes[class_id] for class_id, boxes in answers.items()}
        worth *= 1 + sum(growth.values())
        most = max(growth, key=growth.__getitem__)
        reasons.append(f"may add {counted(answers[most], 'box')} of {quoted(labels[most])}")

    colours = colours_of([thumbnail], [0]).ravel()
    embedding = prediction.appearance.embedding if prediction.appearance else None
    if embedding is None:  # an older model
        centred = colours.astype(np.float32) - 127.5
        embedding = centred / np.linalg.norm(centred)
    return Candidate(item, worth, "; ".join(reasons) or "for variety: the model has little doubt", embedding, colours)


def _closest_call(card: ModelCard, prediction: Instances) -> str:
    task = TASKS[card.spec.task]
    labels = card.spec.labels
    rows = zip(prediction.classes.tolist(), np.asarray(prediction.scores).tolist(), strict=True)
    known = [(score, labels[own], card.thresholds.get(own, FALLBACK_THRESHOLD)) for own, score in rows if own in labels]
    if task.names_one_class:
        best_two = sorted(known, reverse=True)[:2]
        return "between " + " and ".join(f"{quoted(label)} {score:.2f}" for score, label, _ in best_two)
    score, label, threshold = min(known, key=lambda row: abs(row[0] - row[2]))
    return f"about {quoted(label)} {score:.2f}, whose threshold is {threshold:.2f}"


def pick(candidates: Iterable[Candidate[Item]], count: int) -> list[Candidate[Item]]:
    """The best first, from any number. What stays in memory is chosen in the same way, so no one scene can fill it."""
    kept = max(count, LEAST_KEPT)
    coming = iter(candidates)
    pool = list(islice(coming, 2 * kept))
    while more := list(islice(coming, kept)):
        pool = _spread_out(pool, kept) + more
    return _spread_out(pool, count)


def _spread_out(pool: list[Candidate[Item]], count: int) -> list[Candidate[Item]]:
    """Each next one has the most worth times distance to the nearest one before it, and is a near copy of none."""
    worth = np.array([candidate.worth for candidate in pool])
    embeddings = np.array([candidate.embedding for candidate in pool])
    colours = np.array([candidate.colours for candidate in pool])
    distances = np.full(len(pool), 2.0)  # the most that there can be
    is_open = np.ones(len(pool), bool)
    chosen: list[Candidate[Item]] = []
    while len(chosen) < count and is_open.any():
        best = int(np.where(is_open, worth * distances, -np.inf).argmax())
        chosen.append(pool[best])
        distances = np.minimum(distances, 1 - embeddings @ embeddings[best])
        is_open &= ~are_near_copies(colours, colours[best])
    return chosen

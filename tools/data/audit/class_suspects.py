"""Wrong classes and outliers, of whole images and of boxes alike."""

import numpy as np
from scipy import special, stats
from threadpoolctl import threadpool_limits

from shardline.core.data.dataset import Dataset
from shardline.tools.data.audit.evidence import Evidence
from shardline.tools.data.audit.folds import deal_folds
from shardline.tools.data.audit.opinion import cross_validate
from shardline.tools.data.audit.suspects import LIKELY, Suspect

FOLDS = 8  # a linear model is quick, so each can learn from most of the data
OUTLIER_DEVIATIONS = 5  # here an outlier gets half of its highest score
LEAST_SPREAD = 0.05  # of the distances' logarithms. In a very uniform set, a slight difference is still no outlier


def class_suspects(dataset: Dataset, evidence: Evidence) -> tuple[list[Suspect], list[str]]:
    """At most one suspect for each label, and the classes with labels that could not be judged."""
    examples = {example.name: example for example in dataset.examples}
    fold_of = dict(zip(examples, deal_folds(dataset.examples, FOLDS), strict=True))
    places = list(evidence.vectors)
    if not places:
        return [], []
    given = [examples[place.name].instances.classes[place.box or 0] for place in places]
    class_ids, classes = np.unique(given, return_inverse=True)
    names = [dataset.labels[class_id] for class_id in class_ids.tolist()]
    folds = np.array([fold_of[place.name] for place in places])
    with threadpool_limits(1, user_api="blas"):  # NumPy's and SciPy's threads would mostly wait for each other
        opinion = cross_validate(np.stack(list(evidence.vectors.values())), classes, folds, evidence.content_width)
    strangeness = _outlier_scores(opinion.distance, opinion.judged)

    suspects = []
    for row in np.flatnonzero(opinion.judged):
        place = places[row]
        example = examples[place.name]
        box = None if place.box is None else tuple(example.instances.corners[place.box].tolist())
        label = names[classes[row]]
        wrong = float(opinion.wrong[row])
        is_outlier = strangeness[row] > min(wrong, LIKELY / 2)  # then the class that it resembles says little
        if opinion.agrees[row]:
            suspects.append(Suspect(place.name, "outlier", float(strangeness[row]), label, None, box))
        elif is_outlier:
            suspects.append(Suspect(place.name, "outlier", max(wrong, float(strangeness[row])), label, None, box))
        else:
            suspects.append(Suspect(place.name, "wrong_class", wrong, label, names[opinion.alternative[row]], box))
    return suspects, [names[number] for number in np.unique(classes[~opinion.judged])]


def _outlier_scores(distances: np.ndarray, judged: np.ndarray) -> np.ndarray:
    """Each is under `LIKELY`: an unusual image often has the right label."""
    if not judged.any():
        return np.zeros(len(distances))
    logarithms = np.log(distances + 1e-6)
    spread = max(stats.median_abs_deviation(logarithms[judged], scale="normal"), LEAST_SPREAD)
    deviations = (logarithms - np.median(logarithms[judged])) / spread
    return LIKELY * special.expit(2 * (deviations - OUTLIER_DEVIATIONS))

"""What a trained network is given before its export: the groups of its training images, and a temperature."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from scipy import optimize

from shardline.core.data.dataset import Example
from shardline.models.familiarity import find_groups
from shardline.models.networks.classifier import Classifier
from shardline.models.networks.network import Network, Tensors
from shardline.models.runtime import tf
from shardline.tasks import TASKS

LOG_TEMPERATURES = (-2.0, 2.0)


def calibrate(network: Network, features_of: Callable[[str], Iterable[Tensors]], held_out: Sequence[Example]) -> None:
    """`features_of` a split gives batches of its first images. `held_out` are eval's examples, in that order."""
    pooled = np.concatenate([network.pooled(features) for features in features_of("train")])
    fitted: dict[str, np.ndarray | float] = {"groups": find_groups(pooled)}
    if isinstance(network, Classifier):
        logits = np.concatenate([network.outputs(features)["logits"] for features in features_of("eval")])
        is_true = np.array([np.isin(network.class_ids, own.instances.classes) for own in held_out[: len(logits)]])
        fitted["temperature"] = fit_temperature(logits, is_true, TASKS[network.spec.task].names_one_class)
    network.calibration = {name: tf.Variable(value, False, dtype=tf.float32) for name, value in fitted.items()}


def fit_temperature(logits: np.ndarray, is_true: np.ndarray, one_class: bool) -> float:
    """What to divide the logits by, for the scores to be right as often as they say (Guo et al., 2017).

    The labels are doubted as in Platt's method: a few images without a mistake are no ground for certainty.
    """
    doubt = 2 / (len(logits) + 2)
    wanted = (1 - doubt) * is_true + doubt * (1 / is_true.shape[1] if one_class else is_true.mean())

    def log_loss(log_temperature: float) -> float:
        scaled = logits.astype(np.float64) / np.exp(log_temperature)
        normaliser = np.logaddexp.reduce(scaled, axis=1) if one_class else np.logaddexp(0, scaled)
        return float(normaliser.sum() - (wanted * scaled).sum())

    return float(np.exp(optimize.minimize_scalar(log_loss, bounds=LOG_TEMPERATURES).x))

"""A classifier's temperature."""

import numpy as np
import pytest
from scipy import special

from shardline.training.calibration import fit_temperature


@pytest.mark.parametrize("temperature", [0.5, 2.5])
@pytest.mark.parametrize("one_class", [True, False])
def test_it_finds_the_temperature_at_which_the_labels_were_drawn(temperature, one_class):
    rng = np.random.default_rng(0)
    honest = rng.normal(0, 2, (4000, 5))
    if one_class:
        is_true = np.eye(5, dtype=bool)[(honest + rng.gumbel(size=honest.shape)).argmax(axis=1)]
    else:
        is_true = rng.random(honest.shape) < special.expit(honest)
    assert fit_temperature(honest * temperature, is_true, one_class) == pytest.approx(temperature, rel=0.05)


@pytest.mark.parametrize(("images", "confidence"), [(8, 0.9), (198, 0.995)])
def test_images_without_a_mistake_give_as_much_confidence_as_their_number_allows(images, confidence):
    is_true = np.eye(2, dtype=bool)[np.arange(images) % 2]
    logits = 3.0 * is_true
    assert special.expit(3 / fit_temperature(logits, is_true, True)) == pytest.approx(confidence, abs=1e-3)

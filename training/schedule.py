"""The learning rate over a phase: a warm-up, and then a cosine down to zero."""

import math

from shardline.models.runtime import keras, tf
from shardline.training.plan import Phase

WARM_UP_SHARE = 0.08


class Schedule(keras.optimizers.schedules.LearningRateSchedule):
    """Its numbers are variables, so that one traced step can follow any schedule."""

    def __init__(self) -> None:
        self._first_rate = tf.Variable(0.0, trainable=False)
        self._peak_rate = tf.Variable(0.0, trainable=False)
        self._warm_up_steps = tf.Variable(0.0, trainable=False)
        self._decay_steps = tf.Variable(0.0, trainable=False)
        self._skipped = tf.Variable(0.0, trainable=False)

    def fit_to(self, phase: Phase, warm_up_steps: int | None) -> None:
        warm_up_steps = warm_up_steps or math.ceil(phase.steps * WARM_UP_SHARE)
        self._first_rate.assign(phase.learning_rate / warm_up_steps)
        self._peak_rate.assign(phase.learning_rate)
        self._warm_up_steps.assign(float(warm_up_steps))
        self._decay_steps.assign(float(max(phase.steps - warm_up_steps, 1)))
        self.run_ahead(0)

    def run_ahead(self, places: int) -> None:
        """From now on, a step gets the rate of the one that many places later."""
        self._skipped.assign(float(places))

    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        cosine = keras.optimizers.schedules.CosineDecay(
            self._first_rate.read_value(),
            self._decay_steps.read_value(),
            warmup_target=self._peak_rate.read_value(),
            warmup_steps=self._warm_up_steps.read_value(),
        )
        return cosine(step + self._skipped)

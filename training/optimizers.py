"""Adam and SGD, with decoupled weight decay, a running average of the weights, and a lower rate for the backbone."""

import math
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any

from shardline.models.runtime import keras, tf
from shardline.training.plan import Phase

# isort: split
# The same for a mirrored variable and its copy on each replica.
from tf_keras.src.optimizers.legacy.optimizer_v2 import _var_key as variable_key

WARM_UP_SHARE = 0.08
AVERAGE = "average"  # the slot's name
MUON_MOMENTUM = 0.9
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # the paper's coefficients
NEWTON_SCHULZ_STEPS = 5
ADAM_STEP_SIZE = 0.2  # the usual root mean square of Adam's update, in learning rates


class Schedule(keras.optimizers.schedules.LearningRateSchedule):
    """A warm-up, and then a cosine down to zero. Its numbers are variables, so that one traced step follows any."""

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


# The legacy optimisers update a variable in one fused op, and trace in a fraction of the time.
class _Extras(keras.optimizers.legacy.Optimizer):
    """They run inside the optimiser's own update, where every distribution strategy allows a variable to change."""

    def configure(
        self, weight_decay: float, ema_window: float, rate_factors: Iterable[tuple[tf.Variable, float]]
    ) -> None:
        self._weight_decay = weight_decay
        self._ema_window = ema_window
        self._rate_factors = {variable_key(variable): factor for variable, factor in rate_factors}

    def _create_slots(self, variables: list[tf.Variable]) -> None:
        super()._create_slots(variables)
        if self._ema_window:
            for variable in variables:
                self.add_slot(variable, AVERAGE)

    def _update(self, gradient: tf.Tensor, variable: tf.Variable, state: dict[Any, Any]) -> tf.Operation:
        return super()._resource_apply_dense(gradient, variable, state)

    def _resource_apply_dense(self, grad: tf.Tensor, var: tf.Variable, apply_state: dict[Any, Any]) -> tf.Operation:
        place = (var.device, var.dtype.base_dtype)
        coefficients = dict(apply_state.get(place) or self._fallback_apply_state(*place))
        if (factor := self._rate_factors.get(variable_key(var), 1)) != 1:
            coefficients["lr_t"] *= factor
        earlier = []
        if self._weight_decay and len(var.shape) > 1:  # kernels, not biases or normalisation
            earlier = [var.assign(var * (1 - coefficients["lr_t"] * self._weight_decay), read_value=False)]
        with tf.control_dependencies(earlier):
            update = self._update(grad, var, {place: coefficients})
        if not self._ema_window:
            return update
        with tf.control_dependencies([update]):
            # The window grows with the steps taken, so the average never lags far, however long the phase turns out.
            share = 1 / (1 + self._ema_window * tf.cast(self.iterations, var.dtype))
            average = self.get_slot(var, AVERAGE)
            return average.assign_add((var - average) * share, read_value=False)


class Adam(_Extras, keras.optimizers.legacy.Adam):
    """For the kernels given to `orthogonalise` it takes Muon's steps (Jordan et al., 2024), scaled to Adam's size.

    Those move a kernel equally far in every direction, and reach a good score in fewer steps.
    """

    _orthogonalised: Collection[str] = ()

    def orthogonalise(self, kernels: list[tf.Variable], rounds_products: bool = False) -> None:
        """An accelerator `rounds_products` of float32 matrices, to bfloat16 or TF32, unless it is told not to."""
        self._steps_on_one_gram = 1 if rounds_products else NEWTON_SCHULZ_STEPS
        self._orthogonalised = {variable_key(kernel) for kernel in kernels}

    def _update(self, gradient: tf.Tensor, variable: tf.Variable, state: dict[Any, Any]) -> tf.Operation:
        if variable_key(variable) not in self._orthogonalised:
            return super()._update(gradient, variable, state)
        [coefficients] = state.values()
        slot = self.get_slot(variable, "m")
        momentum = slot.assign(slot * MUON_MOMENTUM + gradient)
        matrix = tf.reshape(gradient + MUON_MOMENTUM * momentum, [-1, variable.shape[-1]])
        direction = _nearly_orthogonal(matrix, self._steps_on_one_gram)
        step = direction * (ADAM_STEP_SIZE * max(matrix.shape) ** 0.5 * coefficients["lr_t"])
        return variable.assign_sub(tf.reshape(step, variable.shape), read_value=False)


@tf.function(autograph=False)  # traced once for each shape, not for each kernel
def _nearly_orthogonal(matrix: tf.Tensor, steps_on_one_gram: int) -> tf.Tensor:
    """The same singular vectors, with singular values near one.

    Each Newton-Schulz step multiplies the matrix by a polynomial of its Gram matrix. That is far smaller than the
    matrix itself, so it saves work to take several steps on it alone. That needs true float32: rounding makes its
    smallest eigenvalues negative, and each further step multiplies those by twelve or more.
    """
    if matrix.shape[0] < matrix.shape[1]:
        return tf.transpose(_nearly_orthogonal(tf.transpose(matrix), steps_on_one_gram))
    linear, cubic, quintic = NEWTON_SCHULZ
    matrix /= tf.norm(matrix) + 1e-7
    identity = tf.eye(matrix.shape[1])
    for _ in range(NEWTON_SCHULZ_STEPS // steps_on_one_gram):
        gram = tf.matmul(matrix, matrix, transpose_a=True)
        factors = []
        for _ in range(steps_on_one_gram):
            factors.append(linear * identity + cubic * gram + quintic * gram @ gram)
            gram = factors[-1] @ gram @ factors[-1]
        matrix @= reduce(tf.matmul, factors)
    return matrix


class SGD(_Extras, keras.optimizers.legacy.SGD):
    pass


@contextmanager
def averaged(optimizer: _Extras, variables: list[tf.Variable]) -> Iterator[None]:
    """Inside, the variables hold their averages and the optimiser holds their latest values."""
    _swap_averages(optimizer, variables)
    try:
        yield
    finally:
        _swap_averages(optimizer, variables)


def _swap_averages(optimizer: _Extras, variables: list[tf.Variable]) -> None:
    if AVERAGE not in optimizer.get_slot_names():
        return
    for variable in variables:
        average = optimizer.get_slot(variable, AVERAGE)
        latest = tf.identity(variable)
        variable.assign(average)
        average.assign(latest)

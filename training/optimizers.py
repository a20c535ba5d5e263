"""Adam and SGD, with decoupled weight decay, a running average of the weights, and a lower rate for the backbone."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from shardline.vision.runtime import keras, tf

# isort: split
# The same for a mirrored variable and its copy on each replica.
from tf_keras.src.optimizers.legacy.optimizer_v2 import _var_key as variable_key

AVERAGE = "average"  # the slot's name

# The legacy optimisers update a variable in one fused op, and trace in a fraction of the time.
Optimizer = keras.optimizers.legacy.Optimizer


class _Extras(Optimizer):  # type: ignore[misc,valid-type]
    """They run inside the optimiser's own update, where every distribution strategy allows a variable to change."""

    def configure(self, weight_decay: float, averaged_steps: float, rate_factors: dict[str, float]) -> None:
        self._weight_decay = weight_decay
        self._averaged_steps = averaged_steps
        self._rate_factors = rate_factors

    def _create_slots(self, variables: list[tf.Variable]) -> None:
        super()._create_slots(variables)
        if self._averaged_steps:
            for variable in variables:
                self.add_slot(variable, AVERAGE)

    def _resource_apply_dense(self, grad: tf.Tensor, var: tf.Variable, apply_state: dict[Any, Any]) -> tf.Operation:
        place = (var.device, var.dtype.base_dtype)
        coefficients = dict(apply_state.get(place) or self._fallback_apply_state(*place))
        if factor := self._rate_factors.get(variable_key(var)):
            coefficients["lr_t"] *= factor
        earlier = []
        if self._weight_decay and len(var.shape) > 1:  # kernels, not biases or normalisation
            earlier = [var.assign(var * (1 - coefficients["lr_t"] * self._weight_decay), read_value=False)]
        with tf.control_dependencies(earlier):
            update = super()._resource_apply_dense(grad, var, {place: coefficients})
        if not self._averaged_steps:
            return update
        with tf.control_dependencies([update]):
            # Until there are enough steps, all of them count alike.
            share = 1 / tf.minimum(tf.cast(self.iterations + 1, var.dtype), self._averaged_steps)
            average = self.get_slot(var, AVERAGE)
            return average.assign_add((var - average) * share, read_value=False)


class Adam(_Extras, keras.optimizers.legacy.Adam):
    pass


class SGD(_Extras, keras.optimizers.legacy.SGD):
    pass


def rate_factors(variables: list[tf.Variable], factor: float) -> dict[str, float]:
    return {} if factor == 1 else {variable_key(variable): factor for variable in variables}


@contextmanager
def averaged(optimizer: Optimizer, variables: list[tf.Variable]) -> Iterator[None]:
    """Inside, the variables hold their averages and the optimiser holds their latest values."""
    swap_averages(optimizer, variables)
    try:
        yield
    finally:
        swap_averages(optimizer, variables)


def swap_averages(optimizer: Optimizer, variables: list[tf.Variable]) -> None:
    if AVERAGE not in optimizer.get_slot_names():
        return
    for variable in variables:
        average = optimizer.get_slot(variable, AVERAGE)
        latest = tf.identity(variable)
        variable.assign(average)
        average.assign(latest)

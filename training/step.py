"""One optimiser step, the same on every kind of hardware."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

from shardline.core.settings.schema import Settings
from shardline.models.networks.network import Network, Tensors
from shardline.models.runtime import keras, tf
from shardline.training import optimizers
from shardline.training.augmentation.operations import augment, mix_views
from shardline.training.batch import Batch
from shardline.training.devices.compiling import compiled_by_content
from shardline.training.devices.execution import ExecutionPlan
from shardline.training.devices.hardware import Hardware
from shardline.training.objectives import objective_for
from shardline.training.plan import SGD_OVER_ADAM, Phase

MAX_GRADIENT_NORM = 10.0
# Keras' defaults suit a mean loss and a long run. This loss is a sum, and each halving of the scale costs a step.
FIRST_LOSS_SCALE = 256.0
STEPS_TO_DOUBLE_LOSS_SCALE = 200

Gradients = tuple[list[tf.Tensor], tf.Tensor, tf.Tensor]  # with the summed loss, and the number of positives


def _features(network: Network, batch: Batch, training: bool = False) -> Tensors:
    features: Tensors = batch["features"] if "features" in batch else network.features(batch["images"], training)
    return features


class TrainStep:
    def __init__(
        self,
        network: Network,
        execution: ExecutionPlan,
        phase: Phase,
        settings: Settings,
        loss_scale: float | None = None,
        complete: Callable[[Batch], Batch] = dict,
    ) -> None:
        """`loss_scale` is the one to go on from, in float16. `complete` is the feed's."""
        self._steps_per_call = execution.steps_per_call
        self._complete = complete
        self._network = network
        self._objective = objective_for(network)
        self._hardware = hardware = execution.hardware
        self._trains_backbone_norm = phase.trains_backbone_norm
        self._augment = settings.augment
        self._variables = network.trainable_variables(phase.trains_backbone, phase.trains_early_layers)
        with hardware.strategy.scope():
            self._schedule = optimizers.Schedule()
            self._schedule.fit_to(phase, settings.train.warmup_steps)
            if settings.train.optimizer == "sgd":
                self.optimizer = optimizers.SGD(self._schedule, momentum=0.9)
                weight_decay = network.recipe.weight_decay / SGD_OVER_ADAM
            else:
                self.optimizer = optimizers.Adam(self._schedule, beta_2=0.99)
                self.optimizer.orthogonalise(network.hidden_kernels, rounds_products=hardware.accelerated)
                weight_decay = network.recipe.weight_decay
            self.optimizer.configure(weight_decay, network.recipe.ema_window, network.rate_factors(phase.backbone_rate))
            self.optimizer._create_all_weights(self._variables)  # made during tracing, they would force a second trace
            # In float16 small gradients vanish unless the loss is scaled up. A step that then overflows is left out.
            self._scaler = None
            if hardware.precision == "float16":
                self._scaler = keras.mixed_precision.LossScaleOptimizer(
                    self.optimizer,
                    initial_scale=loss_scale or FIRST_LOSS_SCALE,
                    dynamic_growth_steps=STEPS_TO_DOUBLE_LOSS_SCALE,
                )
        self._compile(execution)
        self._one_step = tf.function(self._on_all_replicas, autograph=False)
        self._several_steps = tf.function(self._repeat, autograph=False)

    def _compile(self, execution: ExecutionPlan) -> None:
        self._learn: Callable[[Batch], tf.Tensor] = self._update
        self.gradients: Callable[[Batch], Gradients] = self._gradients
        if not execution.jit_compile:
            return
        if self._hardware.kind == "tpu":  # it compiles all that a replica runs
            self.gradients = tf.function(self._gradients, jit_compile=True, autograph=False)
        elif self._hardware.replicas == 1:
            self._learn = compiled_by_content(self._update, execution.depthwise_as_sums)
        else:  # XLA cannot compile across GPUs, so it takes the gradients and leaves the update alone
            self.gradients = compiled_by_content(self._gradients, execution.depthwise_as_sums)

    @property
    def loss_scale(self) -> float | None:
        return float(self._scaler.loss_scale) if self._scaler else None

    def move_to(self, place: int) -> None:
        """Go on from this place in the learning-rate schedule."""
        self._schedule.run_ahead(place - int(self.optimizer.iterations.numpy()))

    def start_over(self, phase: Phase, settings: Settings, loss_scale: float | None) -> None:
        """With a blank optimiser and this phase's schedule. The phase has to train the same variables."""
        self._schedule.fit_to(phase, settings.train.warmup_steps)
        for variable in self.optimizer.weights:
            variable.assign(tf.zeros_like(variable))
        if self._scaler:
            self._scaler._loss_scale.current_loss_scale.assign(loss_scale or FIRST_LOSS_SCALE)
            self._scaler.dynamic_counter.assign(0)

    def averaged(self) -> AbstractContextManager[None]:
        """Inside, the network has its averaged weights, if the recipe keeps any. It is scored and saved like that."""
        return optimizers.averaged(self.optimizer, self._variables)

    def run(self, batches: Iterator[Batch], steps: int) -> tuple[int, float, float]:
        """Up to `steps` steps in one call. Returns how many, their summed loss, and the seconds spent waiting."""
        steps = min(steps, self._steps_per_call)
        if self._hardware.kind == "tpu":
            loss, waited = self._several_steps(batches, tf.constant(steps))
            return steps, float(loss), float(waited)
        # A GPU only queues each step, and the host goes on. A loop in the graph would have to stop it to time the wait.
        losses = []
        waited = 0.0
        for _ in range(steps):
            started = time.perf_counter()
            batch = next(batches)
            waited += time.perf_counter() - started
            losses.append(self._one_step(batch))
        return steps, float(sum(losses[1:], losses[0])), waited

    def _gradients(self, batch: Batch) -> Gradients:
        network = self._network
        if "mixing_seed" in batch:
            views = dict(batch)
            batch = mix_views(network, self._augment, views, views.pop("mixing_seed"), on_host=False)
        if "seed" in batch:
            batch = augment(network, self._augment, batch, on_host=False)
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(self._variables)
            features = _features(network, batch, self._trains_backbone_norm)
            loss, count = self._objective(network.outputs(features, training=True), batch["targets"])
            scaled_loss = self._scaler.get_scaled_loss(loss) if self._scaler else loss
        gradients = tape.gradient(scaled_loss, self._variables, unconnected_gradients=tf.UnconnectedGradients.ZERO)
        if self._scaler:
            gradients = self._scaler.get_unscaled_gradients(gradients)
        return gradients, loss, count

    def _on_one_replica(self, batch: Batch) -> tf.Tensor:
        """What the feed adds stays outside a GPU's program, which so does not depend on the number of images."""
        return self._learn(self._complete(batch))

    def _update(self, batch: Batch) -> tf.Tensor:
        gradients, loss, count = self.gradients(batch)
        if self._hardware.replicas > 1:
            *gradients, loss, count = tf.distribute.get_replica_context().all_reduce("sum", [*gradients, loss, count])
        # Divide by the positives of all replicas: each one's own count would overweight a replica with few.
        count = tf.maximum(count, 1.0)
        factor = 1 / tf.maximum(count, tf.linalg.global_norm(gradients) / MAX_GRADIENT_NORM)
        pairs = [(gradient * factor, variable) for gradient, variable in zip(gradients, self._variables, strict=True)]
        (self._scaler or self.optimizer).apply_gradients(pairs, experimental_aggregate_gradients=False)
        return loss / count

    def _on_all_replicas(self, batch: Batch) -> tf.Tensor:
        strategy = self._hardware.strategy
        return strategy.experimental_local_results(strategy.run(self._on_one_replica, [batch]))[0]

    def _repeat(self, batches: Iterator[Batch], steps: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        def add_step(done: tf.Tensor, loss: tf.Tensor, waited: tf.Tensor) -> tuple[tf.Tensor, ...]:
            with tf.control_dependencies([loss]):
                started = tf.timestamp()
            with tf.control_dependencies([started]):
                batch = next(batches)
            with tf.control_dependencies(tf.nest.flatten(batch, expand_composites=True)):
                waited += tf.timestamp() - started
            return done + 1, loss + self._on_all_replicas(batch), waited

        start = (0, 0.0, tf.constant(0, tf.float64))
        _, loss, waited = tf.while_loop(lambda done, *_: done < steps, add_step, start, parallel_iterations=1)
        return loss, waited


def prediction_step(network: Network, hardware: Hardware) -> Callable[[Batch], Tensors]:
    """The network runs on the device. Suppressing boxes has no static shape, so that stays on the host."""
    strategy = hardware.strategy

    def predict(batch: Batch) -> Tensors:
        outputs = strategy.run(lambda inputs: network.static_outputs(_features(network, inputs)), [batch])
        return network.predictions(strategy.experimental_local_results(outputs)[0], batch["extents"])

    step: Callable[[Batch], Tensors] = tf.function(predict, autograph=False)
    return step

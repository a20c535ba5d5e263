"""What every baseline shares with Shardline, so that only the implementation differs."""

from benchmarks.environments import PRECISION
from shardline.core.settings.schema import AugmentSettings
from shardline.models.runtime import keras, tf

ZOOM = 0.2
AUGMENT = AugmentSettings(flip=True, zoom=ZOOM)


def use_shardlines_precision(precision: str = PRECISION) -> None:
    keras.mixed_precision.set_global_policy(precision if precision == "float32" else f"mixed_{precision}")


def load_imagenet_weights(resnet: keras.Model) -> None:
    from shardline.core.progress import Progress
    from shardline.core.settings.schema import ModelSettings
    from shardline.models.backbones.resnet import pad_like_pytorch, timm_values
    from shardline.models.backbones.safetensors_file import read_tensors
    from shardline.models.weights.source import find_weights

    pad_like_pytorch(resnet)
    weights = find_weights(ModelSettings(name="resnet18"), Progress())
    for variable, value in timm_values(resnet, read_tensors(weights.location)):
        variable.assign(tf.cast(value, tf.float32))


def adam(peak_rate: float, steps: int) -> keras.optimizers.legacy.Optimizer:
    warmup_steps = max(steps // 12, 1)
    schedule = keras.optimizers.schedules.CosineDecay(
        peak_rate / warmup_steps, steps - warmup_steps, warmup_target=peak_rate, warmup_steps=warmup_steps
    )
    return keras.optimizers.legacy.Adam(schedule, beta_2=0.99)

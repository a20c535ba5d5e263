"""Profile training on the user's own data and machine."""

from typing import TYPE_CHECKING

from shardline.components.base.stage import Stage
from shardline.components.example_gen import executor as example_gen
from shardline.components.trainer.start import with_serving_resolved
from shardline.components.transform import executor as transform
from shardline.core.progress import Progress
from shardline.store.manifests import Examples
from shardline.store.request import Request
from shardline.training.accelerator import find_tpu
from shardline.vision.weights.source import find_weights

if TYPE_CHECKING:
    from shardline.training.profiling import Profile


def profile_training(request: Request, progress: Progress) -> "Profile":
    """Make the records as a run would, and then time each part of training on them."""
    tpu = find_tpu(request.settings.train)
    settings = with_serving_resolved(request)[0]
    find_weights(settings.model, progress)
    request.root.create()
    examples = example_gen.execute(Stage(request, {}, progress))
    records = transform.execute(Stage(request, {Examples.stage: examples}, progress))
    progress.start("loading TensorFlow", 0)
    from shardline.training.profiling import ProfilingSetup, profile

    return profile(ProfilingSetup(records, request.root, settings, tpu), progress)

"""Profile training on the user's own data and machine."""

from typing import TYPE_CHECKING

from shardline.components.example_gen import executor as example_gen
from shardline.components.manifests import Examples
from shardline.components.stage import Request, Stage
from shardline.components.trainer.accelerator import find_tpu
from shardline.components.trainer.start import with_serving_resolved
from shardline.components.transform import executor as transform
from shardline.core.progress import Progress
from shardline.vision.weights.source import find_weights

if TYPE_CHECKING:
    from shardline.components.trainer.profiling import Profile


def profile_training(request: Request, progress: Progress) -> "Profile":
    tpu = find_tpu(request.settings.train)
    settings = with_serving_resolved(request)[0]
    find_weights(settings.model, progress)
    request.root.create()
    examples = example_gen.execute(Stage(request, {}, progress))
    records = transform.execute(Stage(request, {Examples.stage: examples}, progress))
    progress.start("loading TensorFlow", 0)
    from shardline.components.trainer.profiling import Rig, profile

    return profile(Rig(records, request.root, settings, tpu), progress)

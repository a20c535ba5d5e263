"""Profile training on the user's own data and machine."""

from typing import TYPE_CHECKING

from shardline.components.base.stage import Stage
from shardline.components.example_gen import executor as example_gen
from shardline.components.trainer.default_model import with_model_chosen
from shardline.components.trainer.input_size import as_read_by
from shardline.components.trainer.start import fetch_weights, with_serving_resolved
from shardline.components.trainer.student import for_student
from shardline.components.transform import executor as transform
from shardline.core.progress import Progress
from shardline.store.manifests import Examples
from shardline.store.request import Request
from shardline.training.devices.accelerator import find_tpu

if TYPE_CHECKING:
    from shardline.training.profiling import Profile


def profile_training(request: Request, progress: Progress) -> "Profile":
    """Make the records as a run would, and then time each part of training on them."""
    tpu = find_tpu(request.settings.train)
    fetch_weights(request, progress)
    request.root.create()
    examples = example_gen.execute(Stage(request, {}, progress))
    records = transform.execute(Stage(request, {Examples.stage: examples}, progress))
    request = for_student(request, records)
    settings, _ = with_serving_resolved(request, progress)
    settings = settings.model_copy(update={"model": with_model_chosen(settings.model, request, records, progress)})
    progress.start("loading TensorFlow", 0)
    from shardline.training.profiling import ProfilingSetup, profile

    return profile(ProfilingSetup(as_read_by(settings.model, records), request.root, settings, tpu), progress)

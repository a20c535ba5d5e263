"""From the settings to the Beam runner that a stage or a command uses."""

import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager

from shardline.components.base.container_image import image_name, is_cpu_image, require_pullable
from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.core.libraries import require
from shardline.core.parallel import beam_versions
from shardline.core.parallel.beam import running_with
from shardline.core.parallel.beam_flags import flag_value, runner_in
from shardline.core.settings.data import is_anchored
from shardline.core.settings.schema import Settings

IMAGE_ENVIRONMENT = "/opt/shardline"  # where Python is in Shardline's container images
# What docker/Dockerfile puts into them, unless it is given other build arguments.
IMAGE_PYTHON = "3.11"
IMAGE_BEAM = "2.78.0"


def require_usable_flags(settings: Settings) -> None:
    """Refuse flags that can work neither from this machine nor from a cluster."""
    flags = settings.beam.options
    if flags and not flag_value(flags, "runner"):
        raise bad_input("beam.options", "the flags name no runner", "Add one, such as --runner=DataflowRunner.")
    if runner_in(flags) == "dataflow" and not flag_value(flags, "sdk_container_image"):
        require_pullable(settings.cluster.image, "Dataflow's workers")


def out_of_reach(settings: Settings, locations: Sequence[str]) -> list[str]:
    """The locations that the workers surely cannot reach. Dataflow's have neither a shared disk nor keys for S3."""
    if runner_in(settings.beam.options) != "dataflow":
        return []
    return [location for location in locations if not location.startswith("gs://")]


def beam_runner(settings: Settings, data: str, scratch: str) -> AbstractContextManager[None]:
    """A context whose Beam steps use `beam.options`. The workers have to reach all DATA and the folder `scratch`."""
    flags = settings.beam.options
    if runner_in(flags) == "dataflow":
        require("google.cloud.dataflow_v1beta3")
        # The cpu image holds everything already. The user's own flags come later, and win.
        image = image_name(settings.cluster.image)
        flags = (f"--sdk_container_image={image}", "--sdk_location=container", *flags)
    if runner_in(flags):
        _require_fitting_workers(settings, flags)
    all_data = [data, *settings.data.more]
    if settings.data.images and is_anchored(settings.data.images):
        all_data.append(storage.absolute(settings.data.images))
    return running_with(flags, scratch, all_data)


def _require_fitting_workers(settings: Settings, flags: Sequence[str]) -> None:
    """A container with another Python or Beam dies as it starts, and a runner may go on restarting it for an hour."""
    launcher = beam_versions.own_versions()
    worker = launcher
    image = flag_value(flags, "sdk_container_image") or flag_value(flags, "environment_config")
    is_our_image = image == image_name(settings.cluster.image) or is_cpu_image(image)
    if is_our_image and sys.prefix != IMAGE_ENVIRONMENT:
        worker = worker._replace(python=IMAGE_PYTHON, beam=IMAGE_BEAM)
    worker = worker._replace(
        python=settings.beam.worker_python or worker.python, beam=settings.beam.worker_beam or worker.beam
    )
    fix = (
        "Start it from the same versions, as `submit` and `--runner docker` do. "
        "If the workers have others than these, say so in beam.worker_python and beam.worker_beam."
    )
    who = f"the workers' image {image}" if is_our_image else "each worker"
    beam_versions.require_same_versions(launcher, worker, who, fix)

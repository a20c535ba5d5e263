"""The names of the container images."""

from importlib.metadata import version

from shardline.core.errors import bad_input
from shardline.core.settings.cluster import DEFAULT_IMAGE

# For the tpu image on a host without chips, where libtpu would ask Google's metadata server about them for minutes.
NO_LOCAL_TPU = {"TPU_SKIP_MDS_QUERY": "1"}


def image_name(repository: str = DEFAULT_IMAGE, target: str = "cpu") -> str:
    """The full name of a target's image. A repository without a tag gets this Shardline's version."""
    last_part = repository.rpartition("/")[2]  # a colon before it is a registry's port, not a tag
    if ":" in last_part:
        return f"{repository}-{target}"
    return f"{repository}:{version('shardline')}-{target}"


def is_cpu_image(name: str) -> bool:
    """Whether the name has the tag that this Shardline's cpu image gets by default, in whichever repository."""
    return name.endswith(f":{version('shardline')}-cpu")


def require_pullable(repository: str, puller: str, other_fix: str = "") -> None:
    """Refuse the default name. `puller`, such as "Dataflow's workers", would look for it on Docker Hub, and wait."""
    if repository == DEFAULT_IMAGE:
        cause = f"{puller} cannot pull {image_name()}, because it names no registry"
        fix = "Push the images to your registry (see docs/install.md), and add --set cluster.image=REGISTRY/shardline."
        raise bad_input("cluster.image", cause, f"{fix} {other_fix}".strip())


IMAGE = image_name()

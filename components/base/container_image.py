"""The names of the container images."""

from importlib.metadata import version

# For the tpu image on a host without chips, where libtpu would ask Google's metadata server about them for minutes.
NO_LOCAL_TPU = {"TPU_SKIP_MDS_QUERY": "1"}


def image_name(repository: str = "shardline", target: str = "cpu") -> str:
    """The full name of a target's image. A repository without a tag gets this Shardline's version."""
    last_part = repository.rpartition("/")[2]  # a colon before it is a registry's port, not a tag
    if ":" in last_part:
        return f"{repository}-{target}"
    return f"{repository}:{version('shardline')}-{target}"


IMAGE = image_name()

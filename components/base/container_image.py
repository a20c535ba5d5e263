"""The names of the container images."""

from importlib.metadata import version

# For the tpu image on a host without chips, where libtpu would ask Google's metadata server about them for minutes.
NO_LOCAL_TPU = {"TPU_SKIP_MDS_QUERY": "1"}


def image_name(repository: str = "shardline", target: str = "cpu") -> str:
    has_tag = ":" in repository.rpartition("/")[2]  # a registry's port is no tag
    return f"{repository}-{target}" if has_tag else f"{repository}:{version('shardline')}-{target}"


IMAGE = image_name()

"""The names of the container images."""

from importlib.metadata import version


def image_name(repository: str = "shardline", target: str = "cpu") -> str:
    has_tag = ":" in repository.rpartition("/")[2]  # a registry's port is no tag
    return f"{repository}-{target}" if has_tag else f"{repository}:{version('shardline')}-{target}"


IMAGE = image_name()

"""The container image in which every stage runs on a cluster."""

from importlib.metadata import version

IMAGE = f"shardline:{version('shardline')}-cpu"

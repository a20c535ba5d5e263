"""From a spec to its network."""

import pkgutil

from shardline.vision.models.architectures import ARCHITECTURES
from shardline.vision.models.spec import NetworkSpec
from shardline.vision.networks.network import Network


def build_network(spec: NetworkSpec, precision: str = "float32") -> Network:
    """With random weights."""
    network_class: type[Network] = pkgutil.resolve_name(ARCHITECTURES[spec.architecture].network)
    return network_class(spec, precision)

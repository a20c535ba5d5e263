"""From a spec to its network."""

import pkgutil

from shardline.models.architectures import ARCHITECTURES
from shardline.models.networks.network import Network
from shardline.models.spec import NetworkSpec


def build_network(spec: NetworkSpec, precision: str = "float32", blank_backbone: bool = False) -> Network:
    """With random weights. `blank_backbone` is quicker, for a backbone whose every variable will be restored."""
    network_class: type[Network] = pkgutil.resolve_name(ARCHITECTURES[spec.architecture].network)
    return network_class(spec, precision, blank_backbone)

"""From a spec to its network."""

import pkgutil

from shardline.vision.models.architectures import ARCHITECTURES
from shardline.vision.models.spec import NetworkSpec
from shardline.vision.networks.network import Network


def build_network(spec: NetworkSpec, precision: str = "float32", blank_backbone: bool = False) -> Network:
    """With random weights. `blank_backbone` is quicker, for a backbone whose every variable will be restored."""
    network_class: type[Network] = pkgutil.resolve_name(ARCHITECTURES[spec.architecture].network)
    return network_class(spec, precision, blank_backbone)

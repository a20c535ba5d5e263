"""Export a trained network. Nearly all the time goes on its graph, which does not depend on what was learned.

So the graph can be traced before training, and the next model of the same design takes it over.
"""

import hashlib
from functools import cache
from pathlib import Path

from shardline import models
from shardline.core import storage
from shardline.models.card import ModelCard
from shardline.models.graph.saved_model import GRAPH_FILE, save_model, save_model_with_graph
from shardline.models.lineage import TRAINED_ON, read_hashes, trained_on, write_hashes
from shardline.models.networks.network import Network
from shardline.models.runtime import keras, tf
from shardline.store.graphs import KeptGraphs
from shardline.store.keys import content_key
from shardline.store.manifests import TRAIN_HASHES
from shardline.training.job import Job


class Exporter:
    """For one training run. `trace_graph` and `export` take its network in float32, and outside any strategy."""

    def __init__(self, job: Job, folder: str, network: Network, keeps_backbone: bool, io_device: str | None) -> None:
        """`folder` is for the SavedModel, on this machine's disk."""
        self._job = job
        self._folder = folder
        self._keeps_backbone = keeps_backbone
        self._io_device = io_device
        self._graphs = KeptGraphs(job.root)
        backbone = network.features_digest() if keeps_backbone else None  # the halves name it
        self._key = content_key(network.spec.model_dump_json(), backbone, io_device, _code_digest())
        self._graph = self._graphs.read(self._key)

    @property
    def has_graph(self) -> bool:
        return self._graph is not None

    def trace_graph(self, network: Network) -> None:
        """It uses the model's own folder, since the temporary one may have no room for the variables."""
        try:
            self._save_whole(network)
        finally:
            storage.remove(self._folder)

    def export(self, network: Network) -> None:
        job = self._job
        model = self._folder
        job.progress.start("exporting", 1, "models")
        storage.remove(model)  # what an interrupted export left
        if self._graph:
            save_model_with_graph(network, model, self._graph, self._io_device)
        else:
            self._save_whole(network)
        settings = job.settings.model_dump(mode="json")
        ModelCard(spec=network.spec, settings=settings, records=job.records.key).attach(model)
        hashes = read_hashes(job.records.path(job.root, TRAIN_HASHES))
        if job.weights.kind == "shardline":
            hashes = trained_on(job.weights.location) | hashes
        write_hashes(storage.join(model, TRAINED_ON), hashes)

    def _save_whole(self, network: Network) -> None:
        save_model(network, self._folder, self._io_device, with_halves=self._keeps_backbone)
        self._graph = Path(self._folder, GRAPH_FILE).read_bytes()
        self._graphs.write(self._key, self._graph)


@cache
def _code_digest() -> str:
    """Of the code that makes a graph. A release number would miss the changes in a checkout."""
    digest = hashlib.sha256(f"{tf.__version__} {keras.__version__}".encode())
    for file in sorted(Path(models.__file__).parent.rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()

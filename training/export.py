"""Export a trained network: its SavedModel, its card, and the images that it has trained on."""

from shardline.core import storage
from shardline.models.card import ModelCard
from shardline.models.graph.saved_model import save_model
from shardline.models.lineage import TRAINED_ON, read_hashes, trained_on, write_hashes
from shardline.models.networks.network import Network
from shardline.store.manifests import TRAIN_HASHES
from shardline.training.job import Job


def export_model(job: Job, folder: str, network: Network, frozen_backbone: bool, io_device: str | None) -> None:
    """`folder` is on this machine's disk. The network is in float32, and outside any strategy."""
    job.progress.start("exporting", 1, "models")
    storage.remove(folder)  # what an interrupted export left
    save_model(network, folder, io_device, frozen_backbone)
    settings = job.settings.model_dump(mode="json")
    ModelCard(spec=network.spec, settings=settings, records=job.records.key).attach(folder)
    hashes = read_hashes(job.records.path(job.root, TRAIN_HASHES))
    if job.weights.kind == "shardline":
        hashes = trained_on(job.weights.location) | hashes
    write_hashes(storage.join(folder, TRAINED_ON), hashes)

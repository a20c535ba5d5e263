"""Transform's executor."""

from shardline.components.base.stage import Stage
from shardline.core.data.dataset import Dataset
from shardline.store.keys import records_key
from shardline.store.manifests import Examples, Records
from shardline.store.names import ChosenSize
from shardline.store.request import Request
from shardline.vision.models.sizing import choose_image_size


def execute(stage: Stage) -> Records:
    """Decode and resize every image once, and write the splits as shuffled TFRecord shards.

    Reads:
        ExampleGen's artifact, the images that it lists, and those already resized in `cache/resized/`.
    Writes:
        `transform/<key>/` with the shards, `label_map.pbtxt`, the eval split's `examples.jsonl` and the train split's
        `train.md5`; newly resized images to the cache; and the name's `image-size-<preset>.json`.
    Decides:
        The image size: `model.image_size`, or else the size that the name's first data led to. The records are reused
        if the data's fingerprint and that size are the same.
    """
    examples = stage.input(Examples)
    dataset = examples.load(stage.request.root)
    image_size = _image_size(stage.request, dataset)

    def build(folder: str) -> Records:
        from shardline.components.transform.writing import write_records  # a run that reuses the records skips this

        return write_records(stage, dataset, image_size, folder)

    return stage.produce(Records, records_key(examples.fingerprint, image_size), build)


def _image_size(request: Request, dataset: Dataset) -> tuple[int, int]:
    """A size that the data chose stays fixed for the name and preset, so that new data reuses the resized images."""
    settings = request.settings
    if settings.model.image_size:
        return choose_image_size(dataset, settings)
    location = request.root.name(request.name, f"image-size-{settings.preset}.json")
    chosen = ChosenSize.read_if_there(location)
    if chosen is None:
        chosen = ChosenSize(image_size=choose_image_size(dataset, settings))
        if not chosen.create(location):  # another run was first
            chosen = ChosenSize.read(location)
    return chosen.image_size

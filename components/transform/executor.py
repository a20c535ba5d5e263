"""Transform's executor."""

from dataclasses import replace

from shardline.components.base.presets import teachers_settings
from shardline.components.base.stage import Stage
from shardline.core.data.dataset import Dataset
from shardline.models.tile_choice import choose_input, describe_tiling
from shardline.store.keys import records_key
from shardline.store.manifests import Examples, Records
from shardline.store.names import ChosenSize
from shardline.store.request import Request


def execute(stage: Stage) -> Records:
    """Decode and resize every image once, whole or as tiles, and write the splits as shuffled TFRecord shards.

    Reads:
        ExampleGen's artifact, the images that it lists, and those already resized in `cache/resized/`.
    Writes:
        `transform/<key>/` with the shards, `label_map.pbtxt`, the eval split's `examples.jsonl` and the train split's
        `train.md5`; newly resized images to the cache; and the name's `image-size-<preset>.json`.
    Decides:
        The image size and the tiling: as `model.image_size` and `model.tiles` say, or else what the name's first data
        led to. The records are reused if those two and the data's fingerprint are the same.
    """
    examples = stage.input(Examples)
    dataset = examples.load(stage.request.root)
    request = replace(stage.request, settings=teachers_settings(stage.request.settings))
    chosen = _chosen_size(request, dataset)
    if chosen.tiling:
        stage.progress.note(describe_tiling(chosen.tiling, chosen.image_size, dataset, request.settings))
    if white_level := dataset.white_level:
        stage.progress.note(f"images of more than 8 bits are scaled so that {white_level:,g} is white")

    def build(folder: str) -> Records:
        from shardline.components.transform.writing import write_records  # a run that reuses the records skips this

        return write_records(stage, dataset, chosen.image_size, chosen.tiling, folder)

    return stage.produce(Records, records_key(examples.fingerprint, chosen.image_size, chosen.tiling), build)


def _chosen_size(request: Request, dataset: Dataset) -> ChosenSize:
    """What the data chose stays fixed for the name and preset, so that new data reuses the resized images."""

    def choose() -> ChosenSize:
        image_size, tiling = choose_input(dataset, request.settings)
        return ChosenSize(image_size=image_size, tiling=tiling)

    if request.settings.model.image_size:
        return choose()
    location = _location_of_choice(request)
    chosen = ChosenSize.read_if_there(location)
    if chosen is None:
        chosen = choose()
        if not chosen.create(location):  # another run was first
            chosen = ChosenSize.read(location)
    return chosen


def _location_of_choice(request: Request) -> str:
    """Each value of `model.tiles` has a file of its own, so that trying one does not decide for the others."""
    tiles = request.settings.model.tiles
    stem = f"image-size-{request.settings.preset}"
    automatic = request.root.name(request.name, f"{stem}.json")
    if tiles == "auto":
        return automatic
    if tiles == "off":
        chosen = ChosenSize.read_if_there(automatic)
        if chosen and not chosen.tiling:  # then `off` changes nothing, and reuses the records
            return automatic
    return request.root.name(request.name, f"{stem}-tiles-{tiles}.json")

"""Small networks, and the stages run in this process."""

import random

from PIL import Image, ImageDraw

from shardline.components.base.execution import execute
from shardline.core.settings.loading import load_settings
from shardline.dataset.formats.voc import labelimg_xml
from shardline.models.architectures import ARCHITECTURES
from shardline.models.catalog import find_model
from shardline.models.spec import Anchors, NetworkSpec
from shardline.pipelines.request import make_request
from shardline.store.manifests import STAGES
from shardline.store.runs import status_file
from shardline.store.status import StageStatus

ANCHORS = Anchors(min_level=3, max_level=5, size=2.0, scales=3, shapes=(0.5, 1.0, 2.0))
COLOURS = {"blue": (30, 60, 230), "green": (20, 200, 60), "red": (230, 30, 30)}


def spec_of(task="detection", name="resnet18", size=(64, 96), labels=None, **changes):
    model = find_model(name, task)
    fields = {"backbone": model.backbone, "pyramid": model.pyramid}
    if ARCHITECTURES[model.architecture].has_anchors:
        fields["anchors"] = ANCHORS.model_copy(update={"max_level": 7}) if model.pyramid.levels else ANCHORS
    elif model.pyramid:
        fields["pyramid"] = model.pyramid.model_copy(update={"levels": (3, 5)})
    if ARCHITECTURES[model.architecture].has_proposals:
        fields["proposals"] = 4
    fields |= changes
    return NetworkSpec(
        task=task,
        name=name,
        architecture=model.architecture,
        labels=labels or {1: "a", 2: "b"},
        image_size=size,
        **fields,
    )


def write_squares(folder, task="detection", count=40, names=("blue", "red"), seed=0):
    """One coloured square on each grey image: something that any network can learn in a few steps."""
    rng = random.Random(seed)
    for number in range(count):
        name = names[number % len(names)]
        side = rng.randint(30, 44)
        stem = f"{rng.getrandbits(32):08x}"
        left = rng.randrange(96 - side)
        top = rng.randrange(72 - side)
        image = Image.new("RGB", (96, 72), tuple(rng.randint(120, 160) for _ in range(3)))
        colour = COLOURS.get(name) or list(COLOURS.values())[number % len(names)]
        ImageDraw.Draw(image).rectangle((left, top, left + side - 1, top + side - 1), colour)
        place = folder / name if task == "classification" else folder
        place.mkdir(parents=True, exist_ok=True)
        image.save(place / f"{stem}.jpg", quality=95)
        if task == "detection":
            box = (top / 72, left / 96, (top + side) / 72, (left + side) / 96)
            (place / f"{stem}.xml").write_bytes(labelimg_xml(f"{stem}.jpg", (72, 96), [(name, box)]))
    return folder


def run_stages(data, root, settings, until="pusher", name=None):
    """The request, and each stage's manifest."""
    settings = settings if "model" in settings else {"model.image_size": 64} | settings
    request = make_request(data, root, name, load_settings(None, settings))
    done = {}
    for stage in STAGES[: STAGES.index(until) + 1]:
        done[stage] = execute(stage, request, dict(done))
    return request, done


def notes(request, stage="trainer"):
    return "\n".join(StageStatus.read(status_file(request.root, request.run_id, stage)).notes)

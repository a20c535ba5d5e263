"""Which network to build, from the model's name, the data's statistics and the weights it starts from."""

from shardline.core.errors import bad_input
from shardline.store.manifests import Records
from shardline.vision.models.card import read_card
from shardline.vision.models.catalog import BACKBONES, find_model
from shardline.vision.models.spec import NetworkSpec, choose_anchors
from shardline.vision.weights.garden import GardenCheckpoint
from shardline.vision.weights.source import Weights

GARDEN_SHAPES = (0.5, 1.0, 2.0)


def design_network(records: Records, weights: Weights) -> NetworkSpec:
    model = find_model(weights.model_name, records.task)
    pyramid, anchors, garden_layout = model.pyramid, None, weights.kind == "garden"
    if weights.kind == "shardline":
        earlier = read_card(weights.location).spec
        garden_layout = earlier.garden_layout and earlier.backbone == model.backbone
        if (earlier.name, earlier.task) == (weights.model_name, records.task):
            pyramid, anchors = earlier.pyramid, earlier.anchors
    elif weights.kind == "garden":
        layout, backbone = GardenCheckpoint(weights.location).detector_layout(), BACKBONES[model.backbone]
        if not (backbone.resnet_depth or backbone.garden_mobilenet):
            cause = f"Model Garden checkpoints fit the ResNets and mobilenetv2, not {weights.model_name}"
            raise bad_input(weights.origin, cause, "Change model.name, or use model.weights=imagenet.")
        if pyramid and layout:
            pyramid, per_cell = layout
            anchors = choose_anchors(records.statistics, pyramid.levels)
            if per_cell % len(GARDEN_SHAPES) == 0:  # then its box head is of use too
                anchors = anchors.model_copy(update={"scales": per_cell // len(GARDEN_SHAPES), "shapes": GARDEN_SHAPES})
    return NetworkSpec(
        task=records.task,
        name=weights.model_name,
        backbone=model.backbone,
        labels=records.labels,
        image_size=records.image_size,
        garden_layout=garden_layout,
        pyramid=pyramid,
        anchors=anchors or (pyramid and choose_anchors(records.statistics, pyramid.levels)),
        max_detections=max(100, round(records.statistics.most_boxes * 1.5)),
    )

"""Which network to build, from the model's name, the data's statistics and the weights it starts from."""

from shardline.core.errors import bad_input
from shardline.models.architectures import ARCHITECTURES, WIDE, trained_as
from shardline.models.backbones import BACKBONES
from shardline.models.card import read_card
from shardline.models.catalog import WIDE_PYRAMID, spec_for
from shardline.models.spec import (
    FINEST_LEVEL,
    NetworkSpec,
    anchors_cover,
    choose_anchors,
    finest_level,
    levels_cover,
)
from shardline.models.statistics import Statistics
from shardline.models.weights.garden import GardenCheckpoint
from shardline.models.weights.source import Weights
from shardline.store.manifests import Records

COARSEST_LEVEL = 5
HEAD_LAYERS_FOR_LARGE_OBJECTS = 3  # they need a wider view, and without the finest level a layer costs a quarter
SPARE_PROPOSALS = 3
MOST_PROPOSALS = 32  # that every image pays for, each with a pass of the second stage
GARDEN_SHAPES = (0.5, 1.0, 2.0)
LEAST_MERGED_DETECTIONS = 300
MERGED_DETECTIONS_PER_BOX = 4  # every tile adds doubtful detections, which must not crowd out faint objects


def design_network(records: Records, weights: Weights, end_to_end: bool = False) -> NetworkSpec:
    spec = spec_for(weights.model_name, records.task, records.labels, records.image_size)
    architecture = trained_as(spec.architecture, bool(records.teacher), end_to_end)
    spec = spec.model_copy(update={"backbone": weights.backbone, "architecture": architecture})
    if architecture == WIDE:
        spec = spec.model_copy(update={"pyramid": WIDE_PYRAMID})
    elif records.teacher and end_to_end and spec.pyramid:  # these two cost next to nothing to serve
        pyramid = spec.pyramid.model_copy(update={"bins": WIDE_PYRAMID.bins, "pools_context": True})
        spec = spec.model_copy(update={"pyramid": pyramid})
    room = _room_for_detections(records.statistics.most_boxes)
    spec = spec.model_copy(update={"white_level": records.white_level, "max_detections": room})
    if records.tiling:
        most = max(LEAST_MERGED_DETECTIONS, MERGED_DETECTIONS_PER_BOX * records.statistics.most_boxes_before_tiling)
        spec = spec.model_copy(update={"tiling": records.tiling, "max_merged_detections": most})
    if ARCHITECTURES[spec.architecture].has_proposals:
        spec = spec.model_copy(
            update={"proposals": min(records.statistics.most_boxes + SPARE_PROPOSALS, MOST_PROPOSALS)}
        )
    spec = _fit_to_boxes(spec, records.statistics)
    if weights.kind == "shardline":
        return _fit_to_earlier_model(spec, read_card(weights.location).spec, records.statistics)
    if weights.kind == "garden":
        return _fit_to_garden_checkpoint(spec, weights, records.statistics)
    return spec


def _room_for_detections(most_boxes: int) -> int:
    """For thrice the crowd that the data has. Hundreds of boxes get less to spare, since each row takes memory."""
    return max(100, min(3 * most_boxes, 300), round(1.5 * most_boxes))


def _fit_to_boxes(spec: NetworkSpec, statistics: Statistics) -> NetworkSpec:
    if not spec.pyramid:
        return spec
    if ARCHITECTURES[spec.architecture].has_anchors:
        return spec.model_copy(update={"anchors": choose_anchors(statistics, spec.pyramid.levels)})
    pyramid = spec.pyramid.model_copy(update={"levels": (finest_level(statistics), COARSEST_LEVEL)})
    if finest_level(statistics) > FINEST_LEVEL:
        head = "box_layers" if pyramid.box_layers else "head_layers"
        pyramid = pyramid.model_copy(update={head: HEAD_LAYERS_FOR_LARGE_OBJECTS})
    return spec.model_copy(update={"pyramid": pyramid})


def _fit_to_earlier_model(spec: NetworkSpec, earlier: NetworkSpec, statistics: Statistics) -> NetworkSpec:
    if earlier.backbone == spec.backbone:
        spec = spec.model_copy(update={"garden_layout": earlier.garden_layout})
    if (earlier.name, earlier.task) == (spec.name, spec.task) and _still_fits(earlier, spec, statistics):
        spec = spec.model_copy(update={"pyramid": earlier.pyramid, "anchors": earlier.anchors})
    return spec


def _still_fits(earlier: NetworkSpec, fresh: NetworkSpec, statistics: Statistics) -> bool:
    """Whether the earlier model's anchors or levels cover these boxes. Only then is its top worth keeping."""
    if earlier.anchors and fresh.anchors:
        return anchors_cover(earlier.anchors, statistics, fresh.anchors)
    if earlier.pyramid and earlier.pyramid.levels:
        return levels_cover(earlier.pyramid.levels, statistics)
    return True


def _fit_to_garden_checkpoint(spec: NetworkSpec, weights: Weights, statistics: Statistics) -> NetworkSpec:
    layout = GardenCheckpoint(weights.location).detector_layout()
    if not BACKBONES[spec.backbone].reads_garden_checkpoints:
        cause = f"Model Garden checkpoints fit the ResNets and mobilenetv2, not {weights.model_name}"
        raise bad_input(weights.origin, cause, "Change model.name, or use model.weights=imagenet.")
    spec = spec.model_copy(update={"garden_layout": True})
    if not (spec.anchors and layout):
        return spec
    pyramid, per_cell = layout
    anchors = choose_anchors(statistics, pyramid.levels)
    if per_cell % len(GARDEN_SHAPES) == 0:  # then its box head is of use too
        anchors = anchors.model_copy(update={"scales": per_cell // len(GARDEN_SHAPES), "shapes": GARDEN_SHAPES})
    return spec.model_copy(update={"pyramid": pyramid, "anchors": anchors})

"""Full-size records as the classic scripts write them, then Model Garden's own RetinaNet task and loader."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from benchmarks.baselines.setup import AUGMENT, ZOOM, adam, load_imagenet_weights, use_shardlines_precision
from benchmarks.environments import PRECISION
from benchmarks.measure import rates
from shardline.core.data.dataset import Example
from shardline.core.data.instances import Box, Instances
from shardline.core.data.sources import Source
from shardline.models.networks.network import NORM_MOMENTUM
from shardline.models.runtime import tf
from shardline.models.spec import Pyramid, choose_anchors
from shardline.store.manifests import Records
from shardline.tasks import TASKS

BATCH = 8
CORNERS = ("ymin", "xmin", "ymax", "xmax")


def _read_annotation(voc: Path, stem: str, split: str, class_ids: dict[str, int]) -> Example:
    annotation = ElementTree.parse(voc / f"Annotations/{stem}.xml")
    height = int(annotation.findtext("size/height", ""))
    width = int(annotation.findtext("size/width", ""))
    boxes = []
    for element in annotation.iterfind("object"):
        ymin, xmin, ymax, xmax = (float(element.findtext(f"bndbox/{corner}", "")) for corner in CORNERS)
        if ymax > ymin and xmax > xmin:
            label = class_ids[element.findtext("name", "")]
            boxes.append(Box(ymin / height, xmin / width, ymax / height, xmax / width, label))
    return Example(stem, Source(""), "", height, width, split, Instances.of(boxes))


def _serialize(example: Example, number: int, encoded_image: bytes) -> bytes:
    record = tf.train.Example()
    features = record.features.feature
    features["image/encoded"].bytes_list.value.append(encoded_image)
    features["image/source_id"].bytes_list.value.append(str(number).encode())
    features["image/height"].int64_list.value.append(example.height)
    features["image/width"].int64_list.value.append(example.width)
    features["image/object/class/label"].int64_list.value.extend(example.instances.classes)
    for corner, values in zip(CORNERS, example.instances.corners.T, strict=True):
        features[f"image/object/bbox/{corner}"].float_list.value.extend(values)
    return record.SerializeToString()


def _write_records(voc: Path, split: str, class_ids: dict[str, int], path: str) -> list[Example]:
    stems = (voc / f"ImageSets/Main/{split}.txt").read_text().split()
    examples = [_read_annotation(voc, stem, split, class_ids) for stem in stems]
    with tf.io.TFRecordWriter(path) as writer:
        for number, example in enumerate(examples):
            encoded_image = (voc / f"JPEGImages/{example.name}.jpg").read_bytes()
            writer.write(_serialize(example, number, encoded_image))
    return examples


def _model_config(records: Records) -> Any:
    """The network that Shardline designed for these records: the same size, levels, anchors and widths."""
    from official.vision.configs import backbones, common, decoders, retinanet

    pyramid = Pyramid()
    anchors = choose_anchors(records.statistics)
    fpn = decoders.FPN(num_filters=pyramid.filters, use_separable_conv=pyramid.separable)
    model = retinanet.RetinaNet(
        num_classes=max(records.labels) + 1,
        input_size=[*records.image_size, 3],
        min_level=anchors.min_level,
        max_level=anchors.max_level,
        anchor=retinanet.Anchor(
            num_scales=anchors.scales, aspect_ratios=list(anchors.shapes), anchor_size=anchors.size
        ),
        backbone=backbones.Backbone(type="resnet", resnet=backbones.ResNet(model_id=18)),
        decoder=decoders.Decoder(type="fpn", fpn=fpn),
        head=retinanet.RetinaNetHead(
            num_convs=pyramid.head_layers, num_filters=pyramid.head_filters, use_separable_conv=pyramid.separable
        ),
        norm_activation=common.NormActivation(use_sync_bn=False, norm_momentum=NORM_MOMENTUM, norm_epsilon=1e-5),
    )
    model.detection_generator.nms_version = "batched"
    model.detection_generator.pre_nms_score_threshold = 0.01
    return model


@contextmanager
def _task(voc: str, shardline_records: str, frozen: bool = False) -> Iterator[tuple[Any, Records, list[Example]]]:
    """Model Garden's task on records of its own, with Shardline's manifest and the eval split's examples."""
    from official.vision.configs import retinanet
    from official.vision.tasks.retinanet import RetinaNetTask

    use_shardlines_precision()
    records = Records.read(f"{shardline_records}/manifest.json")
    # Its loader has no rotation or contrast that suits boxes here, so it does a little less work than Shardline's.
    parser = retinanet.Parser(
        aug_rand_hflip=AUGMENT.flip,
        aug_scale_min=1 - ZOOM,
        aug_scale_max=1 + ZOOM,
        unmatched_threshold=0.4,
    )
    class_ids = {name: class_id for class_id, name in records.labels.items()}
    with tempfile.TemporaryDirectory() as folder:
        _write_records(Path(voc), "train", class_ids, f"{folder}/train")
        eval_examples = _write_records(Path(voc), "val", class_ids, f"{folder}/eval")
        shared = {"global_batch_size": BATCH, "dtype": PRECISION, "parser": parser}
        config = retinanet.RetinaNetTask(
            model=_model_config(records),
            freeze_backbone=frozen,
            losses=retinanet.Losses(l2_weight_decay=0.0),
            # Its `cache` comes after the augmentation, and would repeat the first epoch's for ever.
            train_data=retinanet.DataConfig(
                input_path=f"{folder}/train", is_training=True, shuffle_buffer_size=1000, **shared
            ),
            validation_data=retinanet.DataConfig(
                input_path=f"{folder}/eval", is_training=False, drop_remainder=False, deterministic=True, **shared
            ),
        )
        yield RetinaNetTask(config), records, eval_examples


def _training(task: Any, learning_rate: float, steps: int) -> tuple[Any, Iterator[float]]:
    """The model, and an endless iterator that trains it for one step and gives the loss."""
    model = task.build_model()
    load_imagenet_weights(model.backbone)
    optimizer = adam(learning_rate, steps)
    batches = iter(task.build_inputs(task.task_config.train_data))
    step = tf.function(lambda: task.train_step(next(batches), model, optimizer)["loss"])
    return model, (float(step()) for _ in count())


def loader_rate(voc: str, shardline_records: str) -> dict[str, float]:
    with _task(voc, shardline_records) as (task, records, _):
        batches = iter(task.build_inputs(task.task_config.train_data))
        return rates(batches, BATCH, records.splits["train"].images)


def step_rate(voc: str, shardline_records: str) -> dict[str, float]:
    with _task(voc, shardline_records) as (task, _, _):
        _, losses = _training(task, learning_rate=1e-3, steps=1000)
        return rates(losses, BATCH, 3 * BATCH, seconds=8)


def _detect(model: Any, images: tf.Tensor, labels: dict[str, Any]) -> dict[str, tf.Tensor]:
    """The model's detections, with boxes in 0–1 of the original image."""
    # For each image, the rows of image_info are its original size, the network's input size, the scale and the offset.
    image_info = labels["image_info"]
    features = model.decoder(model.backbone(images, training=False), training=False)
    scores, boxes, _ = model.head(features)
    boxes, scores = tf.nest.map_structure(lambda level: tf.cast(level, tf.float32), (boxes, scores))
    outputs = model.detection_generator(boxes, scores, labels["anchor_boxes"], image_info[:, 1])
    scaled_size = image_info[:, :1] * image_info[:, 2:3]
    detections = {key: outputs[key] for key in ("detection_scores", "detection_classes", "num_detections")}
    detections["detection_boxes"] = outputs["detection_boxes"] / tf.tile(scaled_size, [1, 1, 2])
    return detections


def train_and_score(voc: str, shardline_records: str, steps: int, frozen: bool) -> dict[str, float | None]:
    """The scores on the eval split. It neither scores while it trains nor exports, which Shardline's time includes."""
    detection = TASKS["detection"]
    with _task(voc, shardline_records, frozen) as (task, records, eval_examples):
        learning_rate = 1e-2 if frozen else 1e-3
        model, losses = _training(task, learning_rate, steps)
        for _ in range(steps):
            next(losses)

        predict = tf.function(lambda images, labels: _detect(model, images, labels), reduce_retracing=True)
        batches = task.build_inputs(task.task_config.validation_data)
        predictions = [prediction for batch in batches for prediction in detection.read_outputs(predict(*batch))]
    return detection.score(eval_examples, predictions, records.labels).overall

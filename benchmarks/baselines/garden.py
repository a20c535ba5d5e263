"""Full-size records as the classic scripts write them, then Model Garden's own RetinaNet task and loader."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from benchmarks.baselines.setup import AUGMENT, DTYPE, adam, load_imagenet_weights, use_shardlines_precision
from benchmarks.measure import rates
from shardline.core.data.dataset import Box, Example
from shardline.core.data.sources import Source
from shardline.store.manifests import Records
from shardline.vision.models.catalog import Pyramid
from shardline.vision.models.spec import choose_anchors
from shardline.vision.networks.detector import garden_config
from shardline.vision.runtime import tf
from shardline.vision.tasks import TASKS

BATCH = 8


def _write_records(voc: Path, split: str, ids: dict[str, int], path: str) -> list[Example]:
    examples = []
    with tf.io.TFRecordWriter(path) as writer:
        for number, stem in enumerate((voc / f"ImageSets/Main/{split}.txt").read_text().split()):
            root, boxes = ElementTree.parse(voc / f"Annotations/{stem}.xml"), []
            size = [int(root.findtext(f"size/{side}", "")) for side in ("height", "width")]
            for thing in root.iterfind("object"):
                corners = [float(thing.findtext(f"bndbox/{key}", "")) for key in ("ymin", "xmin", "ymax", "xmax")]
                top, left, bottom, right = (corner / side for corner, side in zip(corners, size * 2, strict=True))
                if bottom > top and right > left:
                    boxes.append(Box(top, left, bottom, right, ids[thing.findtext("name", "")]))
            record = tf.train.Example()
            features = record.features.feature
            features["image/encoded"].bytes_list.value.append((voc / f"JPEGImages/{stem}.jpg").read_bytes())
            features["image/source_id"].bytes_list.value.append(str(number).encode())
            features["image/height"].int64_list.value.append(size[0])
            features["image/width"].int64_list.value.append(size[1])
            features["image/object/class/label"].int64_list.value.extend(box.label for box in boxes)
            for key in ("ymin", "xmin", "ymax", "xmax"):
                features[f"image/object/bbox/{key}"].float_list.value.extend(getattr(box, key) for box in boxes)
            writer.write(record.SerializeToString())
            examples.append(Example(stem, Source(""), "", size[0], size[1], split, tuple(boxes)))
    return examples


@contextmanager
def _task(voc: str, shardline_records: str, frozen: bool = False) -> Iterator[tuple[Any, Records, list[Example]]]:
    """The network that Shardline designed for these records: the same size, levels, anchors and widths."""
    from official.vision.configs import backbones, retinanet
    from official.vision.tasks.retinanet import RetinaNetTask

    use_shardlines_precision()
    records = Records.read(f"{shardline_records}/manifest.json")
    model = garden_config(Pyramid(), choose_anchors(records.statistics))
    model.backbone = backbones.Backbone(type="resnet", resnet=backbones.ResNet(model_id=18))
    model.input_size, model.num_classes = [*records.image_size, 3], max(records.labels) + 1
    model.norm_activation.norm_epsilon = 1e-5
    model.detection_generator.nms_version, model.detection_generator.pre_nms_score_threshold = "batched", 0.01
    # Its loader has no rotation or contrast that suits boxes here, so it does a little less work than Shardline's.
    parser = retinanet.Parser(
        aug_rand_hflip=AUGMENT.flip,
        aug_scale_min=1 - AUGMENT.zoom,
        aug_scale_max=1 + AUGMENT.zoom,
        unmatched_threshold=0.4,
    )
    ids = {name: class_id for class_id, name in records.labels.items()}
    with tempfile.TemporaryDirectory() as folder:
        examples = {split: _write_records(Path(voc), split, ids, f"{folder}/{split}") for split in ("train", "test")}
        shared = {"global_batch_size": BATCH, "dtype": DTYPE, "parser": parser}
        config = retinanet.RetinaNetTask(
            model=model,
            freeze_backbone=frozen,
            losses=retinanet.Losses(l2_weight_decay=0.0),
            # Its `cache` comes after the augmentation, and would repeat the first epoch's for ever.
            train_data=retinanet.DataConfig(
                input_path=f"{folder}/train", is_training=True, shuffle_buffer_size=1000, **shared
            ),
            validation_data=retinanet.DataConfig(
                input_path=f"{folder}/test", is_training=False, drop_remainder=False, deterministic=True, **shared
            ),
        )
        yield RetinaNetTask(config), records, examples["test"]


def _training(task: Any, learning_rate: float, steps: int) -> tuple[Any, Iterator[float]]:
    model = task.build_model()
    load_imagenet_weights(model.backbone)
    optimizer, batches = adam(learning_rate, steps), iter(task.build_inputs(task.task_config.train_data))
    step = tf.function(lambda: task.train_step(next(batches), model, optimizer)["loss"])
    return model, (float(step()) for _ in count())


def loader_rate(voc: str, shardline_records: str) -> dict[str, float]:
    with _task(voc, shardline_records) as (task, records, _):
        return rates(iter(task.build_inputs(task.task_config.train_data)), BATCH, records.splits["train"].images)


def step_rate(voc: str, shardline_records: str) -> dict[str, float]:
    with _task(voc, shardline_records) as (task, _, _):
        return rates(_training(task, 1e-3, 1000)[1], BATCH, 3 * BATCH, seconds=8)


def train_and_score(voc: str, shardline_records: str, steps: int, frozen: bool) -> float | None:
    """Test AP50. It neither scores while it trains nor exports, which Shardline's time includes."""
    from shardline.vision.serving.inference import by_image

    with _task(voc, shardline_records, frozen) as (task, records, test):
        model, losses = _training(task, 1e-2 if frozen else 1e-3, steps)
        for _ in range(steps):
            next(losses)

        @tf.function(reduce_retracing=True)
        def predict(images: tf.Tensor, labels: dict[str, Any]) -> dict[str, tf.Tensor]:
            info = labels["image_info"]
            scores, boxes, _ = model.head(model.decoder(model.backbone(images, training=False), training=False))
            boxes, scores = tf.nest.map_structure(lambda level: tf.cast(level, tf.float32), (boxes, scores))
            outputs = model.detection_generator(boxes, scores, labels["anchor_boxes"], info[:, 1])
            kept = {key: outputs[key] for key in ("detection_scores", "detection_classes", "num_detections")}
            return kept | {
                "detection_boxes": outputs["detection_boxes"] / tf.tile(info[:, :1] * info[:, 2:3], [1, 1, 2])
            }

        batches = task.build_inputs(task.task_config.validation_data)
        predictions = [prediction for batch in batches for prediction in by_image(predict(*batch))]
    return TASKS["detection"].score(test, predictions, records.labels).overall["AP50"]

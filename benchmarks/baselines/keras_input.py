"""Keras' ImageDataGenerator, and the tf.data pipeline that the tutorials replace it with."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.baselines.setup import AUGMENT, adam, load_imagenet_weights
from benchmarks.environments import PRECISION
from benchmarks.measure import rates
from shardline.core.parallel.resources import usable_cores
from shardline.models.runtime import keras, tf


def _random_contrast(image: np.ndarray) -> np.ndarray:
    mean = image.mean()
    factor = np.random.uniform(1 - AUGMENT.contrast, 1 + AUGMENT.contrast)
    return np.clip(mean + (image - mean) * factor, 0, 255)


def _flow(folder: str, side: int, batch_size: int, augments: bool = True) -> Any:
    augmentation = {}
    if augments:
        augmentation = {
            "horizontal_flip": AUGMENT.flip,
            "zoom_range": AUGMENT.zoom,
            "width_shift_range": AUGMENT.shift,
            "height_shift_range": AUGMENT.shift,
            "rotation_range": AUGMENT.rotation,
            "preprocessing_function": _random_contrast,
        }
    generator = keras.preprocessing.image.ImageDataGenerator(**augmentation)
    return generator.flow_from_directory(
        folder, (side, side), class_mode="sparse", batch_size=batch_size, interpolation="bilinear"
    )


def generator_rate(folder: str, side: int, batch_size: int) -> dict[str, float]:
    """With a worker process for each core, as `fit(workers=…, use_multiprocessing=True)` runs it."""
    enqueuer = keras.utils.OrderedEnqueuer(_flow(folder, side, batch_size), use_multiprocessing=True, shuffle=True)
    enqueuer.start(usable_cores(), max_queue_size=2)
    try:
        return rates(enqueuer.get(), batch_size, 2 * batch_size, seconds=5)
    finally:
        enqueuer.stop()


def _augmentation_layers() -> keras.Sequential:
    return keras.Sequential(
        [
            keras.layers.RandomFlip("horizontal"),
            keras.layers.RandomZoom(AUGMENT.zoom),
            keras.layers.RandomTranslation(AUGMENT.shift, AUGMENT.shift),
            keras.layers.RandomContrast(AUGMENT.contrast),
            keras.layers.RandomRotation(AUGMENT.rotation / 360),
        ]
    )


def _write_records(photos: list[Path], path: str) -> None:
    with tf.io.TFRecordWriter(path) as writer:
        for photo in photos:
            example = tf.train.Example()
            example.features.feature["image"].bytes_list.value.append(photo.read_bytes())
            writer.write(example.SerializeToString())


def tfdata_rate(folder: str, side: int, batch_size: int, images: int, cache: bool) -> dict[str, float]:
    """Full-size records, decoded and resized by tf.data, and augmented by Keras' layers."""

    def decode(record: tf.Tensor) -> tf.Tensor:
        encoded = tf.io.parse_single_example(record, {"image": tf.io.FixedLenFeature([], tf.string)})["image"]
        return tf.image.resize(tf.io.decode_jpeg(encoded, channels=3), (side, side))

    augment = _augmentation_layers()
    with tempfile.NamedTemporaryFile() as file:
        _write_records(sorted(Path(folder).glob("*/*.jpg"))[:images], file.name)
        data = tf.data.TFRecordDataset(file.name)
        if cache:
            data = data.map(decode, tf.data.AUTOTUNE).cache().shuffle(images).repeat()
        else:
            data = data.shuffle(images).repeat().map(decode, tf.data.AUTOTUNE)
        data = data.batch(batch_size).map(lambda batch: augment(batch, training=True), tf.data.AUTOTUNE)
        return rates(iter(data.prefetch(tf.data.AUTOTUNE)), batch_size, images, seconds=4)


def fit(folder: str, side: int, batch_size: int, epochs: int) -> dict[str, float]:
    """Shardline's own classifier under `Model.fit`, on the folder `train`. It is scored once on `valid`, and saved."""
    from shardline.models.catalog import spec_for
    from shardline.models.networks.build import build_network

    train = _flow(f"{folder}/train", side, batch_size)
    labels = dict(enumerate(train.class_indices))
    network = build_network(spec_for("resnet18", "classification", labels, (side, side)), PRECISION)
    load_imagenet_weights(network.backbone)
    pixels = keras.Input([side, side, 3])
    # With None, Keras sets the mode: training in `fit`, and inference in `evaluate`.
    logits = network.outputs(network.features(pixels), training=None)["logits"]  # type: ignore[arg-type]
    model = keras.Model(pixels, logits)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(adam(network.recipe.fine_tuning.learning_rate, epochs * len(train)), loss, ["accuracy"])
    options = {"workers": usable_cores(), "use_multiprocessing": True, "verbose": 0}
    model.fit(train, epochs=epochs, **options)
    _, accuracy = model.evaluate(_flow(f"{folder}/valid", side, batch_size, augments=False), **options)
    with tempfile.TemporaryDirectory() as scratch:
        model.save_weights(f"{scratch}/weights")
    return {"accuracy": accuracy}

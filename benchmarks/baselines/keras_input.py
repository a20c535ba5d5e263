"""Keras' ImageDataGenerator, and the tf.data pipeline that the tutorials replace it with."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.baselines.setup import AUGMENT, ZOOM, adam, load_imagenet_weights, use_shardlines_precision
from benchmarks.environments import PRECISION
from benchmarks.measure import rates
from shardline.core.parallel.resources import usable_cores
from shardline.models.runtime import keras, tf

KERAS_QUEUE = 10  # batches: the default of `fit`


def _random_contrast(image: np.ndarray) -> np.ndarray:
    mean = image.mean()
    factor = np.random.uniform(1 - AUGMENT.contrast, 1 + AUGMENT.contrast)
    return np.clip(mean + (image - mean) * factor, 0, 255)


def _flow(folder: str, side: int, batch_size: int, augments: bool = True) -> Any:
    augmentation = {}
    if augments:
        augmentation = {
            "horizontal_flip": AUGMENT.flip,
            "zoom_range": ZOOM,
            "width_shift_range": AUGMENT.shift,
            "height_shift_range": AUGMENT.shift,
            "rotation_range": AUGMENT.rotation,
            "preprocessing_function": _random_contrast,
        }
    generator = keras.preprocessing.image.ImageDataGenerator(**augmentation)
    return generator.flow_from_directory(
        folder, (side, side), class_mode="sparse", batch_size=batch_size, interpolation="bilinear"
    )


@contextmanager
def _generated(folder: str, side: int, batch_size: int, queue: int) -> Iterator[Iterator[Any]]:
    """With a worker process for each core, as `fit(workers=…, use_multiprocessing=True)` runs it."""
    enqueuer = keras.utils.OrderedEnqueuer(_flow(folder, side, batch_size), use_multiprocessing=True, shuffle=True)
    enqueuer.start(usable_cores(), max_queue_size=queue)
    try:
        yield enqueuer.get()
    finally:
        enqueuer.stop()


def generator_rate(folder: str, side: int, batch_size: int) -> dict[str, float]:
    with _generated(folder, side, batch_size, queue=2) as batches:
        return rates(batches, batch_size, 2 * batch_size, seconds=5)


def _augmentation_layers() -> keras.Sequential:
    return keras.Sequential(
        [
            keras.layers.RandomFlip("horizontal"),
            keras.layers.RandomZoom(ZOOM),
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


@contextmanager
def _textbook_tfdata(folder: str, side: int, batch_size: int, images: int, cache: bool) -> Iterator[tf.data.Dataset]:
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
        yield data.batch(batch_size).map(lambda batch: augment(batch, training=True), tf.data.AUTOTUNE)


def tfdata_rate(folder: str, side: int, batch_size: int, images: int, cache: bool) -> dict[str, float]:
    with _textbook_tfdata(folder, side, batch_size, images, cache) as data:
        return rates(iter(data.prefetch(tf.data.AUTOTUNE)), batch_size, images, seconds=4)


def xception_rate(
    feeder: str, folder: str, side: int, batch_size: int, precision: str, seconds: float
) -> dict[str, float]:
    """The steps of `Model.fit`, fed by "tf.data" or by the "generator"."""
    queue = max(KERAS_QUEUE, usable_cores())

    def train_on(pixels: tf.data.Dataset) -> dict[str, float]:
        """The labels change nothing in a step's time."""
        labelled = pixels.map(lambda batch: (batch, tf.range(batch_size) % 2))
        use_shardlines_precision(precision)
        model = keras.applications.Xception(weights=None, input_shape=(side, side, 3), classes=2)
        model.compile("adam", "sparse_categorical_crossentropy")
        step = model.make_train_function()
        batches = iter(labelled.prefetch(2))
        losses = (float(step(batches)["loss"]) for _ in repeat(None))
        return rates(losses, batch_size, (queue + 4) * batch_size, seconds)  # what queued up meanwhile is not timed

    if feeder == "tf.data":
        with _textbook_tfdata(folder, side, batch_size, len(list(Path(folder).glob("*/*.jpg"))), cache=False) as data:
            return train_on(data)
    with _generated(folder, side, batch_size, queue) as generated:
        whole = (pixels for pixels, _ in generated if len(pixels) == batch_size)  # another size would be tuned anew
        spec = tf.TensorSpec([batch_size, side, side, 3])
        return train_on(tf.data.Dataset.from_generator(lambda: whole, output_signature=spec))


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

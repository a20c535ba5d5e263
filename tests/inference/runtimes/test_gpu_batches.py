"""A real SavedModel, which is told that there is a card."""

import tarfile
from pathlib import Path

import numpy as np

from shardline.core.plain_tensorflow import import_tensorflow
from shardline.inference.batches import BATCH_SIZE
from shardline.inference.runtimes.tensorflow import SavedModelRuntime

STORED_ROOT = Path(__file__).parents[2] / "stored_roots/format-1.tar.xz"


def test_a_padded_batch_gives_the_same_predictions(tmp_path, monkeypatch):
    with tarfile.open(STORED_ROOT) as archive:
        archive.extractall(tmp_path, filter="data")
    folder = str(tmp_path / "root/serving/squares/1")
    images = list(np.random.default_rng(0).integers(0, 256, (3, 50, 70, 3), np.uint8))
    on_cpu = SavedModelRuntime(folder)
    monkeypatch.setattr(import_tensorflow().config, "get_visible_devices", lambda kind: [kind])
    on_gpu = SavedModelRuntime(folder)
    sizes = []
    run = on_gpu._run
    monkeypatch.setattr(on_gpu, "_run", lambda batch: sizes.append(len(batch)) or run(batch))

    for found, expected in zip(on_gpu.predict(images), on_cpu.predict(images), strict=True):
        assert len(found)
        np.testing.assert_allclose(found.scores, expected.scores, atol=1e-5)
    assert sizes == [4]
    assert (on_cpu.batch_size, on_gpu.batch_size) == (BATCH_SIZE, 32)

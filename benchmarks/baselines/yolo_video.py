"""YOLO's ONNX file on a video, in a leaner loop than Ultralytics' own. Frames are decoded as Shardline's are."""

import time
from typing import Any

import cv2
import numpy as np

from shardline.core.parallel.resources import usable_cores
from shardline.inference.batches import BATCH_SIZE
from shardline.inference.runtimes.extras import import_onnxruntime
from shardline.inference.runtimes.onnx import PROVIDERS
from shardline.inference.video.opening import open_frames
from shardline.models.sizing import resize_for

LEAST_SCORE = 0.25  # Ultralytics' defaults
IOU = 0.7
GREY = 114


def _detect(session: Any, pixels: np.ndarray) -> np.ndarray:
    [source] = session.get_inputs()
    size = source.shape[2:]
    height, width = resize_for("detection", size).of(*pixels.shape[:2])
    canvas = np.full([*size, 3], GREY, np.uint8)
    canvas[:height, :width] = cv2.resize(pixels, (width, height))
    [[cells]] = session.run(None, {source.name: cv2.dnn.blobFromImage(canvas, 1 / 255)})
    found = cells[:, cells[4:].max(axis=0) > LEAST_SCORE].T
    boxes = np.hstack([found[:, :2] - found[:, 2:4] / 2, found[:, 2:4]])
    scores = found[:, 4:]
    return boxes[list(cv2.dnn.NMSBoxesBatched(boxes, scores.max(axis=1), scores.argmax(axis=1), LEAST_SCORE, IOU))]


def frames_per_second(model: str, clip: str, spinning: bool) -> float:
    """ONNX Runtime's threads spin by default, which speeds up the network and slows the decoding."""
    options = import_onnxruntime().SessionOptions()
    options.intra_op_num_threads = usable_cores()
    options.add_session_config_entry("session.intra_op.allow_spinning", str(int(spinning)))
    session = import_onnxruntime().InferenceSession(model, options, providers=PROVIDERS)
    _detect(session, np.zeros([720, 1280, 3], np.uint8))
    started = time.perf_counter()
    with open_frames(clip) as video:
        found = [_detect(session, frame.pixels) for frames in video.batches(BATCH_SIZE) for frame in frames]
    return len(found) / (time.perf_counter() - started)

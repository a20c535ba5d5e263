"""TensorFlow Serving's warm-up file."""

from typing import Any

from PIL import Image

from shardline.core import storage
from shardline.core.data.tfrecord import frame
from shardline.core.images import GREY, Size, encode_jpeg
from shardline.models.card import BYTES_SIGNATURE, PIXELS_SIGNATURE
from shardline.models.runtime import tf

WARM_UP_FILE = "assets.extra/tf_serving_warmup_requests"


def write_warm_up(model: str, image_size: Size) -> None:
    """A request for each signature, which TensorFlow Serving runs before it lets clients reach a version."""
    height, width = image_size
    grey_file = encode_jpeg(Image.new("RGB", (width, height), (GREY, GREY, GREY)))
    logs = [
        _prediction_log(BYTES_SIGNATURE, "image_bytes", tf.make_tensor_proto([grey_file])),
        _prediction_log(PIXELS_SIGNATURE, "image", tf.make_tensor_proto(GREY, tf.uint8, [1, height, width, 3])),
    ]
    storage.write_bytes(storage.join(model, WARM_UP_FILE), b"".join(frame(log) for log in logs))


def _prediction_log(signature_name: str, input_name: str, tensor: Any) -> bytes:
    """TensorFlow Serving's `PredictionLog`. A few field numbers spare a dependency on its package."""
    model_spec = _field(3, signature_name.encode())
    named_input = _field(1, input_name.encode()) + _field(2, tensor.SerializeToString())
    predict_request = _field(1, model_spec) + _field(2, named_input)
    predict_log = _field(1, predict_request)
    return _field(6, predict_log)


def _field(number: int, content: bytes) -> bytes:
    """A protobuf field that holds a string or a message."""
    length_delimited = 2
    encoded = bytearray([number << 3 | length_delimited])
    length = len(content)
    while length >= 0x80:
        encoded.append(length & 0x7F | 0x80)
        length >>= 7
    encoded.append(length)
    return bytes(encoded) + content

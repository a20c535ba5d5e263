"""The JSON of TensorFlow Serving's REST API: https://www.tensorflow.org/tfx/serving/api_rest"""

import base64
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from starlette.exceptions import HTTPException

from shardline.core.text.display import quoted
from shardline.models.card import BYTES_SIGNATURE, PIXELS_SIGNATURE
from shardline.tools.model.server.limits import MAX_IMAGES, MAX_JSON_LISTS

INPUT_NAMES = {BYTES_SIGNATURE: "image_bytes", PIXELS_SIGNATURE: "image"}

_DATA_TYPES = {"float32": "DT_FLOAT", "int32": "DT_INT32"}
_FROM_URL_SAFE = str.maketrans("-_", "+/", " \t\r\n")

Outputs = Mapping[str, np.ndarray]  # one image's share of a signature's outputs


@dataclass(frozen=True)
class PredictRequest:
    images: list[bytes] | list[np.ndarray]  # files, or RGB pixels
    columnar: bool  # it had "inputs", and not "instances"


def parse_request(body: bytes) -> PredictRequest:
    request = _parse_json(body)
    if ("instances" in request) == ("inputs" in request):
        raise _invalid("The request must have either 'instances' or 'inputs', and not both.")
    columnar = "inputs" in request
    signature = request.get("signature_name") or _signature_for(request["inputs" if columnar else "instances"])
    if not isinstance(signature, str) or signature not in INPUT_NAMES:
        raise _invalid(f"Serving signature name: {quoted(signature)} not found. Use {' or '.join(INPUT_NAMES)}.")
    input_name = INPUT_NAMES[signature]
    values = _named(request["inputs"], input_name) if columnar else request["instances"]
    if not isinstance(values, list) or not values:
        raise _invalid(f"'{'inputs' if columnar else 'instances'}' must hold a list with an entry for each image.")
    if len(values) > MAX_IMAGES:
        raise HTTPException(413, f"The request has more than the limit of {MAX_IMAGES} images. Split it.")
    if not columnar:
        values = [_named(value, input_name) for value in values]
    if signature == PIXELS_SIGNATURE:
        return PredictRequest([_pixels(value) for value in values], columnar)
    return PredictRequest([_file(value) for value in values], columnar)


def _signature_for(values: Any) -> str:
    """Clients seldom name a signature, so the first image decides."""
    first = values[0] if isinstance(values, list) and values else values
    is_pixels = isinstance(first, list) or (isinstance(first, dict) and INPUT_NAMES[PIXELS_SIGNATURE] in first)
    return PIXELS_SIGNATURE if is_pixels else BYTES_SIGNATURE


def _parse_json(body: bytes) -> dict[str, Any]:
    if body.count(b"[") + body.count(b"{") > MAX_JSON_LISTS:
        cause = f"The JSON has more than the limit of {MAX_JSON_LISTS:,} lists"
        raise HTTPException(413, f'{cause}. Send image files as {{"b64": "..."}} instead of pixels.')
    try:
        request = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise _invalid(f"JSON Parse error: {error}. To send an image file as the body, use /predict.") from None
    if not isinstance(request, dict):
        raise _invalid("The request must be a JSON object with 'instances' or 'inputs'.")
    return request


def _named(value: Any, input_name: str) -> Any:
    """A signature with one input takes its value with or without its name."""
    if not isinstance(value, dict) or set(value) == {"b64"}:
        return value
    if set(value) != {input_name}:
        raise _invalid(f"The signature's only input is '{input_name}', but the request has {quoted(', '.join(value))}.")
    return value[input_name]


def _file(value: Any) -> bytes:
    if isinstance(value, list):
        raise _invalid(f'{BYTES_SIGNATURE} takes files. For pixels, set "signature_name": "{PIXELS_SIGNATURE}".')
    if not isinstance(value, dict) or not isinstance(value.get("b64"), str):
        raise _invalid('Each image must be {"b64": "..."}, with its file in Base64. The server opens no path or URL.')
    text = value["b64"].translate(_FROM_URL_SAFE).rstrip("=")
    try:
        return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        raise _invalid("Unable to base64 decode an image. 'b64' must hold nothing but the file in Base64.") from None


def _pixels(value: Any) -> np.ndarray:
    expected = f"For {PIXELS_SIGNATURE}, each image must be lists of height × width × 3 whole numbers from 0 to 255."
    try:
        cells = np.array(value, dtype=object)  # left to choose, NumPy would make every cell as long as one long string
    except ValueError:
        raise _invalid(expected) from None
    if cells.ndim != 3 or cells.shape[2] != 3 or set(map(type, cells.flat)) != {int}:
        raise _invalid(expected)
    try:
        return cells.astype(np.uint8)
    except OverflowError:
        raise _invalid(expected) from None


def _invalid(message: str) -> HTTPException:
    return HTTPException(400, message)


def predict_response(request: PredictRequest, rows: Sequence[Outputs]) -> dict[str, Any]:
    """Where the signature has only one output, its name is left out."""
    columns = {name: [row[name].tolist() for row in rows] for name in rows[0]}
    key = "outputs" if request.columnar else "predictions"
    if len(columns) == 1:
        [only] = columns.values()
        return {key: only}
    if request.columnar:
        return {key: columns}
    return {key: [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]}


def version_status(version: int, state: str, error: str) -> dict[str, Any]:
    status = {"error_code": "UNKNOWN" if error else "OK", "error_message": error}
    return {"version": str(version), "state": state, "status": status}


def metadata_response(name: str, version: int, example: Outputs) -> dict[str, Any]:
    """`example` is the outputs for any image."""
    outputs = {
        output: _tensor(output, _DATA_TYPES[values.dtype.name], values.shape) for output, values in example.items()
    }
    inputs = {
        BYTES_SIGNATURE: _tensor(INPUT_NAMES[BYTES_SIGNATURE], "DT_STRING", ()),
        PIXELS_SIGNATURE: _tensor(INPUT_NAMES[PIXELS_SIGNATURE], "DT_UINT8", (-1, -1, 3)),
    }
    signatures = {}
    for signature, tensor in inputs.items():
        signatures[signature] = {
            "inputs": {INPUT_NAMES[signature]: tensor},
            "outputs": outputs,
            "method_name": "tensorflow/serving/predict",
            "defaults": {},
        }
    return {
        "model_spec": {"name": name, "signature_name": "", "version": str(version)},
        "metadata": {"signature_def": {"signature_def": signatures}},
    }


def _tensor(name: str, data_type: str, shape_of_one: Sequence[int]) -> dict[str, Any]:
    dimensions = [{"size": str(size), "name": ""} for size in (-1, *shape_of_one)]
    return {"dtype": data_type, "tensor_shape": {"dim": dimensions, "unknown_rank": False}, "name": f"{name}:0"}

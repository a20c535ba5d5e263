"""The requests and answers that TensorFlow Serving's documentation describes."""

import base64

from square_finder import BOX, SCORE, encoded, square

PREDICT = "/v1/models/pets:predict"


def b64(content):
    return {"b64": base64.b64encode(content).decode()}


RED = b64(encoded(square("red")))
BLUE = b64(encoded(square("blue", 20, 24)))


def test_rows_and_columns_with_and_without_the_inputs_name(start):
    client = start().client
    rows = client.post(PREDICT, {"instances": [RED, BLUE]}).json()["predictions"]
    assert rows[0] == {
        "detection_boxes": [BOX] + 99 * [[0, 0, 0, 0]],
        "detection_scores": [SCORE] + 99 * [0],
        "detection_classes": [2] + 99 * [0],
        "num_detections": 1,
    }
    assert rows[1]["detection_classes"][0] == 1
    named = {"signature_name": "serving_default", "instances": [{"image_bytes": RED}, {"image_bytes": BLUE}]}
    assert client.post("/v1/models/pets/versions/1:predict", named).json() == {"predictions": rows}

    columns = {name: [row[name] for row in rows] for name in rows[0]}
    for inputs in ([RED, BLUE], {"image_bytes": [RED, BLUE]}):
        assert client.post(PREDICT, {"inputs": inputs}).json() == {"outputs": columns}

    pixels = {"signature_name": "serving_pixels", "instances": [square("red").tolist()]}
    url_safe = {"instances": [{"b64": base64.urlsafe_b64encode(encoded(square("red"))).decode().rstrip("=")}]}
    wrapped = {"instances": [{"b64": base64.encodebytes(encoded(square("red"))).decode()}]}
    without_signature = [{"instances": [image]} for image in (square().tolist(), {"image": square().tolist()})]
    for request in (pixels, url_safe, wrapped, *without_signature):
        assert client.post(PREDICT, request).json() == {"predictions": rows[:1]}
    for inputs in ([square().tolist()], {"image": [square().tolist()]}):
        assert client.post(PREDICT, {"inputs": inputs}).json()["outputs"]["detection_boxes"][0][0] == BOX


def test_a_single_output_has_no_name(start):
    client = start("classifier").client
    assert client.post(PREDICT, {"instances": [RED]}).json() == {"predictions": [[0, 0.25, SCORE]]}
    assert client.post(PREDICT, {"inputs": [RED]}).json() == {"outputs": [[0, 0.25, SCORE]]}


def test_status_and_metadata(start):
    client = start().client
    available = {"version": "1", "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    for model in ("/v1/models/pets", "/v1/models/pets/versions/1"):
        assert client.get(model).json() == {"model_version_status": [available]}
        metadata = client.get(f"{model}/metadata").json()
        assert metadata["model_spec"] == {"name": "pets", "signature_name": "", "version": "1"}
    signature = metadata["metadata"]["signature_def"]["signature_def"]["serving_default"]
    assert signature["inputs"]["image_bytes"]["dtype"] == "DT_STRING"
    boxes = signature["outputs"]["detection_boxes"]
    assert (boxes["dtype"], [dim["size"] for dim in boxes["tensor_shape"]["dim"]]) == ("DT_FLOAT", ["-1", "100", "4"])


def test_other_models_and_versions_are_not_found(start):
    client = start().client
    reply = client.post("/v1/models/half:predict", {"instances": [RED]})
    assert (reply.status, reply.json()) == (404, {"error": "Servable not found for request: Latest(half)"})
    assert client.post("/v1/models/pets/versions/2:predict", {"instances": [RED]}).status == 404
    for path in ("half", "half/metadata", "pets/versions/2", "pets/versions/x", "pets/labels/stable"):
        reply = client.get(f"/v1/models/{path}")
        assert (reply.status, list(reply.json())) == (404, ["error"])


def test_malformed_requests_get_a_4xx_that_says_why(start):
    client = start(body_bytes=10_000_000, pixels=10_000).client

    def pixels(value):
        return {"signature_name": "serving_pixels", "instances": [value]}

    cases = [
        (b"{", 400, "JSON Parse error"),
        (encoded(square()), 400, "use /predict"),
        (b"[" * 100_000, 400, "JSON Parse error"),
        (b"[]", 400, "JSON object"),
        ({}, 400, "either"),
        ({"instances": [RED], "inputs": [RED]}, 400, "not both"),
        ({"instances": []}, 400, "an entry for each image"),
        ({"inputs": RED}, 400, "an entry for each image"),
        ({"instances": [RED], "signature_name": ["x"]}, 400, "not found"),
        ({"instances": [{"input": RED}]}, 400, "'image_bytes'"),
        ({"instances": ["a.jpg"]}, 400, "no path or URL"),
        ({"instances": [{"b64": 5}]}, 400, "Base64"),
        ({"instances": [{"b64": "é!"}]}, 400, "base64 decode"),
        ({"instances": [RED, b64(b"text")]}, 400, "Image 2 of 2"),
        *((pixels(value), 400, "0 to 255") for value in ([[[0, 0, 256]]], [[[0, 0, -1]]], [[[0, 0, 0.5]]], [[]], RED)),
        *((pixels(value), 400, "0 to 255") for value in ([[[0, 0, 0], [0]]], [[[0, 0, "0"]]], [[[0, 0, 10**30]]])),
        ({"signature_name": "serving_default", "instances": [[[[0, 0, 0]]]]}, 400, "serving_pixels"),
        (pixels([100_001 * [[0, 0, 0]]]), 400, "limit for a side"),
        ({"instances": 4 * [RED]}, 413, "12,288 pixels"),
        ({"instances": 257 * [RED]}, 413, "256 images"),
        (b"[" + 2_300_000 * b"[],", 413, "lists"),
    ]
    for body, status, cause in cases:
        reply = client.post(PREDICT, body)
        assert reply.status == status, cause
        assert cause in reply.json()["error"]

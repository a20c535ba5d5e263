"""What to install when a library is missing: one of an extra, or one that requirements-serve.txt leaves out."""

from importlib.util import find_spec

from shardline.core.errors import InputError

# By module, what `pip install` takes. Running an export never calls for ".", which would bring TensorFlow along.
_PACKAGES = {
    "onnx": "'.[onnx]'",
    "onnxruntime": "'.[onnx]'",
    "tf2onnx": "'.[onnx]'",
    "google.cloud.dataflow_v1beta3": "'.[dataflow]'",
    "boto3": "boto3",
    "cv2": "opencv-python-headless",
    "google.auth": "google-cloud-storage",
    "matplotlib": "matplotlib",
    "openvino": "openvino",
    "requests": "google-cloud-storage",
    "trackers": "trackers",
}


def require(*modules: str) -> None:
    """Refuse before any slow work, and without importing them."""
    for module in modules:
        if find_spec(module) is None:
            raise not_installed(module)


def not_installed(module: str) -> InputError:
    package = _PACKAGES.get(module, ".")
    place = "In your clone of Shardline, run" if "." in package else "Run"
    return InputError(f"{module} is not installed. {place}: pip install {package}")

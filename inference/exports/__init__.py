"""Convert a model to ONNX and to OpenVINO. `runtimes` runs the results."""

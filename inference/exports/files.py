"""Write a converted model as an .onnx file, or as OpenVINO's .xml and .bin files."""

import io
import tempfile
from pathlib import Path

import onnx
from onnx import helper

from shardline.core import storage
from shardline.inference.exports.graphs import as_model
from shardline.inference.runtimes.extras import import_openvino
from shardline.inference.runtimes.metadata import metadata_of
from shardline.inference.runtimes.openvino import shared_core, weights_beside
from shardline.models.card import ModelCard


def write_onnx(graph: onnx.GraphProto, card: ModelCard, target: str) -> None:
    model = as_model(graph)
    helper.set_model_props(model, metadata_of(card))
    storage.write_bytes(target, model.SerializeToString())


def write_openvino(graph: onnx.GraphProto, card: ModelCard, target: str) -> None:
    """`target` is the .xml file."""
    openvino = import_openvino()
    model = shared_core().read_model(io.BytesIO(as_model(graph).SerializeToString()))
    for port, output in zip(model.outputs, graph.output, strict=True):
        port.get_tensor().set_names({output.name})  # it has also collected the names of what it was copied from
    for key, value in metadata_of(card).items():
        model.set_rt_info(value, key)
    with tempfile.TemporaryDirectory() as folder:
        written = str(Path(folder, "model.xml"))
        openvino.save_model(model, written, compress_to_fp16=False)
        storage.copy_file(weights_beside(written), weights_beside(target))
        storage.copy_file(written, target)

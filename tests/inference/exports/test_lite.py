import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from networks import spec_of

from shardline.core.progress import Progress
from shardline.core.settings.schema import ModelSettings
from shardline.inference.exports.lite import convert
from shardline.models.card import ModelCard
from shardline.models.graph.saved_model import save_model
from shardline.models.networks.build import build_network
from shardline.models.weights.restore import restore
from shardline.models.weights.source import find_weights
from shardline.tasks import TASKS


def test_every_class_is_found_on_any_number_of_threads(tmp_path):
    labels = {class_id: str(class_id) for class_id in (1, 2, 4, 5, 9)}
    network = build_network(spec_of(size=(32, 32), labels=labels, max_detections=1000))
    bias = network.class_variables[1]
    bias.assign(np.zeros(bias.shape))  # every anchor then scores about 0.5 for every class
    save_model(network, str(tmp_path))
    ModelCard(spec=network.spec, settings={}).attach(str(tmp_path))
    content = convert(str(tmp_path), None, [])
    for threads in (1, 2, 3, 4):
        run = Interpreter(model_content=content, num_threads=threads).get_signature_runner()
        [prediction] = TASKS["detection"].read_outputs(run(image=np.zeros([1, 32, 32, 3], np.uint8)))
        assert set(prediction.classes) == set(labels)


@pytest.mark.heavy
def test_a_two_stage_detector_finds_far_more_objects_than_its_usual_proposals(tmp_path):
    network = build_network(spec_of(name="two-stage-resnet18", size=(128, 128), labels={1: "a"}, proposals=4))
    network._classifier.bias.assign([2.0])  # every cell is then an object
    save_model(network, str(tmp_path))
    ModelCard(spec=network.spec, settings={}).attach(str(tmp_path))
    run = Interpreter(model_content=convert(str(tmp_path), None, [])).get_signature_runner()
    [prediction] = TASKS["detection"].read_outputs(run(image=np.zeros([1, 128, 128, 3], np.uint8)))
    assert (prediction.scores > 0.5).sum() > 30


@pytest.mark.heavy
def test_a_transformer_survives_int8(tmp_path):
    network = build_network(spec_of("classification", "dinov2-small", (64, 64), {i: str(i) for i in range(8)}))
    restore(network, find_weights(ModelSettings(name="dinov2-small"), Progress()))
    save_model(network, str(tmp_path))
    ModelCard(spec=network.spec, settings={}).attach(str(tmp_path))
    image = np.full([1, 64, 64, 3], 140, np.uint8)
    image[:, 10:40, 20:50] = (230, 30, 30)
    logits = network.outputs(network.features(image))["logits"].numpy()
    run = Interpreter(model_content=convert(str(tmp_path), "int8", [])).get_signature_runner()
    assert np.corrcoef(np.log(run(image=image)["probabilities"]), logits)[0, 1] > 0.9

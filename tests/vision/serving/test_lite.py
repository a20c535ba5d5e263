import numpy as np
from ai_edge_litert.interpreter import Interpreter
from networks import spec_of

from shardline.vision.models.card import ModelCard
from shardline.vision.networks.build import build_network
from shardline.vision.serving.inference import by_image
from shardline.vision.serving.lite import convert
from shardline.vision.serving.saved_model import save_model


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
        [prediction] = by_image(run(image=np.zeros([1, 32, 32, 3], np.uint8)))
        assert set(prediction.class_ids) == set(labels)

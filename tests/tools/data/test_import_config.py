import shutil

import pytest
import yaml
from networks import run_stages

from shardline.core.errors import InputError
from shardline.core.settings.loading import load_settings
from shardline.tools.data.import_config import import_config

CONFIG = """
model { ssd {
  num_classes: 2  # a comment
  image_resizer { fixed_shape_resizer { height: 320 width: 480 } }
  feature_extractor { type: 'ssd_efficientnet-b1_bifpn_keras' }
} }
train_config: {
  batch_size: 128; num_steps: 300
  fine_tune_checkpoint: "zoo/ckpt-0\\nmodel: {name: other}"
  data_augmentation_options { random_horizontal_flip { } }
  data_augmentation_options { random_rgb_to_gray { probability: 0.1 } }
  optimizer { momentum_optimizer: { learning_rate: { cosine_decay_learning_rate {
    learning_rate_base: 8e-2 warmup_steps: 25 } } momentum_optimizer_value: 0.8 } }
}
train_input_reader { label_map_path: "map.pbtxt" tf_record_input_reader { input_path: ["a-?????", "b"] } }
eval_input_reader { label_map_path: "map.pbtxt" tf_record_input_reader { input_path: "c" } }
"""


def imported(tmp_path, content):
    (tmp_path / "pipeline.config").write_bytes(content)
    return import_config(str(tmp_path / "pipeline.config"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_becomes_settings_and_the_rest_is_listed(tmp_path, encoding):
    result = imported(tmp_path, CONFIG.replace("\n", "\r\n").encode(encoding))
    assert yaml.safe_load(result.yaml) == {
        "model": {"name": "efficientdet-d1", "weights": "imagenet", "image_size": [320, 480]},
        "train": {
            "steps": 300,
            "batch_size": 128,
            "scale_with_replicas": False,
            "backbone": "train",
            "optimizer": "sgd",
            "learning_rate": 0.08,
            "warmup_steps": 25,
        },
        "augment": {"flip": True, "zoom": 0, "shift": 0, "rotation": 0, "contrast": 0},
        "data": {
            "format": "tfrecord",
            "label_map": "map.pbtxt",
            "train_records": ["a-?????", "b"],
            "eval_records": ["c"],
        },
    }
    assert result.not_carried_over == [
        "model.ssd.num_classes: 2",
        "train_config.data_augmentation_options (random_rgb_to_gray)",
        "train_config.optimizer.momentum_optimizer.momentum_optimizer_value: 0.8",
    ]
    assert any("zoo/ckpt-0" in notice and "ImageNet" in notice for notice in result.notices)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CONFIG[:150], "not valid protobuf text"),
        ("item { id: 1 }", "no `model` section"),
        ("a {" * 5000, "Nested deeper"),
        (CONFIG.replace("128", "-4"), "train.batch_size"),
        (CONFIG.replace("128", "many"), "many"),
    ],
    ids=["cut off", "label map", "nested", "negative", "word"],
)
def test_a_faulty_config_is_explained(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"pipeline.config: .*{cause}"):
        imported(tmp_path, text.encode())


@pytest.mark.parametrize(
    ("file", "name"), [("ssd_mobilenet_v1", "mobilenetv2"), ("faster_rcnn_inception_v2", "resnet50")]
)
def test_a_missing_architecture_becomes_the_nearest(real_data, file, name):
    result = import_config(str(real_data / f"odapi/{file}.config"))
    assert result.settings["model"]["name"] == name
    assert f"Shardline has no {file}; {name} is the nearest detector." in result.notices


@pytest.mark.heavy
def test_the_imported_efficientdet_config_trains(real_data, tmp_path):
    (tmp_path / "settings.yaml").write_text(import_config(str(real_data / "odapi/efficientdet_d0.config")).yaml)
    (tmp_path / "data").mkdir()
    shutil.copy(real_data / "odapi/raccoon_test.record", tmp_path / "data")
    here = {
        "data.label_map": str(real_data / "odapi/raccoon_label_map.pbtxt"),
        "data.train_records": "raccoon_test.record",
        "data.eval_records": [],
        "model.weights": "none",
        "model.image_size": 128,
        "train.steps": 3,
    }
    settings = load_settings(tmp_path / "settings.yaml", here).model_dump()
    _, done = run_stages(tmp_path / "data", tmp_path / "root", settings, until="trainer")
    assert done["trainer"].name == "efficientdet-d0"
    assert [point.step for point in done["trainer"].history] == [1, 2, 3]

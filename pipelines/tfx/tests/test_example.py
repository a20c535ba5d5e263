"""The example pipeline under LocalDagRunner: once to a blessed model, and once, in containers, to a refused one."""

import runpy
from pathlib import Path

import pytest
import tensorflow as tf
import tensorflow_data_validation as tfdv
from ml_metadata import MetadataStore
from ml_metadata.proto.metadata_store_pb2 import Event
from tfx import v1 as tfx
from tfx.components.util import tfxio_utils
from tfx.types import artifact_utils
from tfx_bsl.public.tfxio import TensorFlowDatasetOptions

from shardline_tfx import Container, Pusher

create_pipeline = runpy.run_path(str(Path(__file__).parents[1] / "example.py"))["create_pipeline"]
QUICK = {"model": {"image_size": [64, 96]}, "train.steps": 20, "augment.flip": False}


class Finished:
    """What ML Metadata holds once a pipeline has run."""

    def __init__(self, pipeline):
        tfx.orchestration.LocalDagRunner().run(pipeline)
        self.store = MetadataStore(pipeline.metadata_connection_config)
        self.outputs = {}  # artifact ids, by node and output
        for node in self.store.get_contexts_by_type("node"):
            latest = max(execution.id for execution in self.store.get_executions_by_context(node.id))
            for event in self.store.get_events_by_execution_ids([latest]):
                if event.type == Event.OUTPUT:
                    name = node.name.removeprefix("shardline.")
                    self.outputs[name, event.path.steps[0].key] = event.artifact_id

    def output(self, node, key):
        [artifact] = self.store.get_artifacts_by_id([self.outputs[node, key]])
        [kind] = self.store.get_artifact_types_by_id([artifact.type_id])
        return artifact_utils.deserialize_artifact(kind, artifact)

    def ancestors(self, artifact_id):
        artifact_events = self.store.get_events_by_artifact_ids([artifact_id])
        producers = [event.execution_id for event in artifact_events if event.type == Event.OUTPUT]
        producer_events = self.store.get_events_by_execution_ids(producers)
        parents = {event.artifact_id for event in producer_events if event.type == Event.INPUT}
        return parents.union(*map(self.ancestors, parents))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("pipeline") / "my work"


@pytest.fixture(scope="module")
def blessed(shapes, folder, shardline):
    return Finished(create_pipeline(shapes, folder, shardline, "lenient", QUICK | {"gate.min_score": 0}))


@pytest.fixture(scope="module")
def refused(blessed, shapes, folder, image, shardline_python):
    weights = shardline_python("from huggingface_hub.constants import HF_HUB_CACHE; print(HF_HUB_CACHE)")
    offline = ["--network=none", "--env=NO_GCE_CHECK=true", f"--volume={weights}:/hub:ro", "--env=HF_HUB_CACHE=/hub"]
    container = Container(image, engine="podman", options=offline)
    return Finished(create_pipeline(shapes, folder, container, "strict", QUICK | {"gate.min_score": 1}))


def test_statistics_and_schema_come_from_the_uncompressed_records(blessed):
    statistics = Path(blessed.output("StatisticsGen", "statistics").uri)
    counts = {
        split.name: tfdv.load_stats_binary(str(split / "FeatureStats.pb")).datasets[0].num_examples
        for split in statistics.glob("Split-*")
    }
    assert counts.keys() == {"Split-train", "Split-eval"}
    assert sum(counts.values()) == 30

    schema = tfdv.load_schema_text(f"{blessed.output('SchemaGen', 'schema').uri}/schema.pbtxt")
    assert set(tfdv.get_domain(schema, "image/object/class/text").value) == {"circle", "square", "triangle"}


def test_the_reader_of_tfxs_trainer_gets_images_of_the_size_that_was_set(blessed):
    records = blessed.output("ShardlineTransform", "transformed_examples")
    schema = tfdv.load_schema_text(f"{blessed.output('SchemaGen', 'schema').uri}/schema.pbtxt")
    read = tfxio_utils.get_tf_dataset_factory_from_artifact([records], ["test"])
    batches = read([f"{records.uri}/Split-*/*"], TensorFlowDatasetOptions(batch_size=1, num_epochs=1), schema)
    heights = [tf.io.decode_jpeg(batch["image/encoded"][0, 0]).shape[0] for batch in batches]
    assert heights == 30 * [64]


def test_both_pushers_publish_the_evaluated_model(blessed, folder):
    ours = blessed.output("ShardlinePusher", "pushed_model")
    theirs = blessed.output("Pusher", "pushed_model")
    assert ours.uri == str(folder / "shardline-runs/serving/lenient/1")
    assert ours.get_string_custom_property("pushed_version") == "1"
    evaluated = Path(blessed.output("ShardlineEvaluator", "evaluated_model").uri, "Format-Serving")
    for pushed in (ours, theirs):
        assert pushed.get_int_custom_property("pushed") == 1
        served = Path(pushed.get_string_custom_property("pushed_destination"))
        for file in ("saved_model.pb", "variables/variables.index", "assets.extra/shardline.json"):
            assert (served / file).read_bytes() == (evaluated / file).read_bytes()
    assert Path(blessed.output("ShardlineEvaluator", "evaluation").uri, "report.html").is_file()


def test_tfxs_tensorflow_runs_the_pushed_model(blessed, shapes):
    model = tf.saved_model.load(blessed.output("Pusher", "pushed_model").uri)
    answer = model.signatures["serving_default"](image_bytes=tf.constant([min(shapes.glob("*.jpg")).read_bytes()]))
    assert answer["num_detections"][0] > 0
    assert answer["detection_classes"][0, 0] in (1, 2, 3)


@pytest.mark.parametrize("pusher", ["ShardlinePusher", "Pusher"])
def test_lineage_leads_from_a_pushed_model_to_its_examples(blessed, pusher):
    ancestors = blessed.store.get_artifacts_by_id(blessed.ancestors(blessed.outputs[pusher, "pushed_model"]))
    kinds = {kind.id: kind.name for kind in blessed.store.get_artifact_types()}
    assert sorted((Path(artifact.uri).parent.name, kinds[artifact.type_id]) for artifact in ancestors) == [
        ("evaluator", "Model"),
        ("evaluator", "ModelBlessing"),
        ("example_gen", "Examples"),
        ("trainer", "Model"),
        ("transform", "Examples"),
    ]


def test_neither_pusher_publishes_a_refused_model(refused, folder):
    assert Path(refused.output("ShardlineEvaluator", "blessing").uri, "NOT_BLESSED").is_file()
    for node in ("ShardlinePusher", "Pusher"):
        pushed = refused.output(node, "pushed_model")
        assert pushed.get_int_custom_property("pushed") == 0
        assert not pushed.has_custom_property("pushed_destination")
        assert "serving" not in Path(pushed.uri).parts
    assert not list(folder.glob("shardline-runs/serving/strict/*"))
    assert len(list(folder.glob("pushed/*"))) == 1  # the blessed one


def test_a_blessing_that_the_stage_overrules_is_no_push(refused, tmp_path):
    blessing = refused.output("ShardlineEvaluator", "blessing")
    properties = {key: blessing.get_string_custom_property(key) for key in ("shardline_run", "shardline_stage")}
    properties["blessed"] = 1

    def imported(kind):
        return tfx.dsl.Importer(blessing.uri, kind, custom_properties=properties).with_id(kind.TYPE_NAME)

    model = imported(tfx.types.standard_artifacts.Model)
    false_blessing = imported(tfx.types.standard_artifacts.ModelBlessing)
    pusher = Pusher(model=model.outputs["result"], model_blessing=false_blessing.outputs["result"])
    metadata = tfx.orchestration.metadata.sqlite_metadata_connection_config(str(tmp_path / "metadata.sqlite"))
    overruled = Finished(tfx.dsl.Pipeline("shardline", str(tmp_path), metadata, [model, false_blessing, pusher]))
    assert overruled.output("ShardlinePusher", "pushed_model").get_custom_property("pushed") == 0


def test_containers_reuse_the_model_that_the_executable_trained(blessed, refused):
    first = blessed.output("ShardlineTrainer", "model")
    second = refused.output("ShardlineTrainer", "model")
    assert first.uri == second.uri
    assert first.id != second.id


def test_tfx_resolves_the_latest_blessed_model(blessed, refused):
    candidates = {
        "model": [run.output("ShardlineTrainer", "model") for run in (blessed, refused)],
        "model_blessing": [run.output("ShardlineEvaluator", "blessing") for run in (blessed, refused)],
    }
    [model] = tfx.dsl.experimental.LatestBlessedModelStrategy().resolve_artifacts(refused.store, candidates)["model"]
    assert model.id == blessed.outputs["ShardlineTrainer", "model"]

"""A key changes with every input that bears on its stage's result, and with nothing else."""

import dataclasses

import pytest
from pydantic import create_model

from shardline.core.data.dataset import Dataset, Example, Finding
from shardline.core.data.instances import Box, Instances
from shardline.core.data.sources import Source
from shardline.core.settings.schema import Settings
from shardline.models.architectures import ARCHITECTURES
from shardline.models.tiling import Tiling
from shardline.store import keys
from shardline.store.manifests import Examples
from shardline.training.plan import Phase

BOX = Box(0.1, 0.2, 0.5, 0.75, label=1)
EXAMPLE = Example("a.jpg", Source("/data/a.jpg"), "a" * 32, 480, 640, "train", Instances.of([BOX]))
FINDING = Finding(kind="box_outside", file="a.xml", action="repaired", message="a box was clipped")
RECIPE = ARCHITECTURES["dense"].recipe
FROM_THE_RECORDS_ON = {"records", "model", "evaluation"}
ALL = {"fingerprint", "examples", *FROM_THE_RECORDS_ON}


def keys_of(example=EXAMPLE, finding=FINDING, origin="ImageSets", scenes=(), settings=None, recipe=RECIPE):
    """Every key of a run, each passed on to the next as the stages do."""
    settings = settings or Settings()
    dataset = Dataset("detection", "voc", {1: "cat"}, [example], origin, [finding])
    fingerprint = keys.data_fingerprint(dataset)
    examples = Examples(fingerprint=fingerprint, labels={}, summary=dataset.summary(), counts={}, scenes=scenes)
    records = keys.records_key(fingerprint, (256, 320))
    model = keys.model_key(records, "resnet18", "weights", settings, recipe)
    return {
        "fingerprint": fingerprint,
        "examples": keys.examples_key(dataset, examples),
        "records": records,
        "model": model,
        "evaluation": keys.evaluation_key(model, examples, settings, "pets", []),
    }


def differing(first, second):
    return {name for name in first if first[name] != second[name]}


@pytest.mark.parametrize(
    ("change", "affected"),
    [
        ({"example": EXAMPLE._replace(md5="b" * 32)}, ALL),
        ({"example": EXAMPLE._replace(split="eval")}, ALL),
        ({"example": EXAMPLE._replace(white_level=4095)}, ALL),
        ({"example": EXAMPLE._replace(instances=Instances.of([BOX._replace(crowd=True)]))}, ALL),
        ({"example": EXAMPLE._replace(source=Source("/moved/a.jpg"))}, {"examples"}),
        ({"scenes": [[0, 1]]}, {"examples", "evaluation"}),
        ({"finding": FINDING.model_copy(update={"file": "b.xml"})}, {"examples", "evaluation"}),
        ({"finding": FINDING.model_copy(update={"message": "reworded"}), "origin": "reworded"}, set()),
        ({"recipe": dataclasses.replace(RECIPE, revision=RECIPE.revision + 1)}, {"model", "evaluation"}),
        ({"recipe": dataclasses.replace(RECIPE, heads=RECIPE.heads._replace(epochs=1))}, {"model", "evaluation"}),
        ({"settings": Settings(preset="accurate")}, {"model", "evaluation"}),
        ({"settings": Settings(train={"memory_budget_mb": 1, "disk_budget_mb": 1, "tpu": "slice"})}, set()),
        ({"settings": Settings(retention={"runs": 1}, model={"tiles": 640})}, set()),
    ],
)
def test_a_change_renames_the_artifacts_that_it_bears_on(change, affected):
    assert differing(keys_of(), keys_of(**change)) == affected


@pytest.mark.parametrize(
    ("section", "affected"),
    [(section, {"model", "evaluation"}) for section in ("train", "augment", "model")] + [("gate", {"evaluation"})],
)
def test_so_does_the_changed_default_of_any_setting(section, affected):
    def with_default(value):
        later = create_model("Later", __base__=type(getattr(Settings(), section)), added_later=(int, value))
        return keys_of(settings=Settings().model_copy(update={section: later()}))

    assert differing(with_default(0), with_default(1)) == affected


@pytest.mark.parametrize(
    ("stage", "affected"),
    [("example_gen", {"examples"}), ("transform", FROM_THE_RECORDS_ON), ("evaluator", {"evaluation"})],
)
def test_and_a_stages_revision(stage, affected, monkeypatch):
    before = keys_of()
    monkeypatch.setitem(keys.REVISIONS, stage, keys.REVISIONS[stage] + 1)
    assert differing(before, keys_of()) == affected


def test_a_plan_goes_by_every_field_of_its_phases():
    phase = Phase(name="heads", steps=40, batch_size=16, learning_rate=0.004)
    plans = [phase, *(dataclasses.replace(phase, **{field.name: 7}) for field in dataclasses.fields(phase))]
    assert len({keys.plan_key("weights", [plan], 1) for plan in plans}) == len(plans)


def test_each_tiling_has_its_own_records():
    tilings = [
        None,
        Tiling(side=640, overlap=80),
        Tiling(side=800, overlap=80),
        Tiling(side=640, overlap=96),
        Tiling(side=640, overlap=80, whole_image=True),
    ]
    assert len({keys.records_key("data", (448, 448), tiling) for tiling in tilings}) == len(tilings)

"""Format 1's keys stay as they are when settings and records gain fields, and change when those fields are used."""

import dataclasses
from collections import namedtuple

import pytest
from pydantic import create_model

from shardline.core.data.dataset import Box, Dataset, Example, Finding
from shardline.core.data.sources import Source
from shardline.core.settings.schema import Settings
from shardline.store import keys
from shardline.training.plan import Phase
from shardline.vision.models.tiling import Tiling

# What the first release of format 1 made of `Inputs()`. Users' roots are named like this, so never update these.
FORMAT_1_KEYS = {
    "fingerprint": "09ff8805b55cf1ed",
    "examples": "dd226050e52ab94c",
    "records": "8fd69b236ce17d6f",
    "model": "2d0fe20ec9ab4fc7",
    "plan": "fe33746822d21c0c",
    "evaluation": "24436aeca31c8ca2",
}

WEIGHTS_IDENTITY = "weights-0123"
NEW_FIELD = "added_later"
DEFAULT = 0
NOT_DEFAULT = 1


def format_1_dataset():
    """Each field of each record has a value of its own somewhere, so that no two can swap places unnoticed."""
    boxes = (Box(0.1, 0.2, 0.5, 0.75, label=1, difficult=True), Box(0.0, 0.25, 1.0, 0.5, label=3, crowd=True))
    in_records = Source("/data/all.tfrecord.gz", offset=128, feature="image/encoded", gzipped=True)
    examples = [
        Example("a.jpg", Source("/data/a.jpg"), "a" * 32, 480, 640, "train", boxes=boxes),
        Example("b/é.jpg", Source("/data/b.zip", member="é.jpg"), "b" * 32, 200, 100, "eval", boxes=boxes[:1]),
        Example("c.jpg", in_records, "c" * 32, 64, 96, "test", label=3),
    ]
    return Dataset(
        task="detection",
        format="voc",
        labels={1: "cat", 3: "dog"},
        examples=examples,
        split_origin="ImageSets/Main",
        findings=[Finding(kind="box_outside", file="a.xml", action="repaired", message="a box was clipped")],
        leaked={"eval": 1},
    )


def format_1_phases():
    return [
        Phase(name="heads", steps=40, batch_size=16, learning_rate=0.004),
        Phase(name="fine-tuning", steps=60, batch_size=8, learning_rate=0.0005, trains_backbone=True),
    ]


@dataclasses.dataclass(frozen=True)
class Inputs:
    """What a run's keys are made from."""

    dataset: Dataset = dataclasses.field(default_factory=format_1_dataset)
    settings: Settings = dataclasses.field(default_factory=Settings)
    phases: list = dataclasses.field(default_factory=format_1_phases)
    recipe_revision: int = keys.FIRST_REVISION


def keys_of(inputs):
    """Every key of a run, each passed on to the next as the stages do."""
    fingerprint = keys.data_fingerprint(inputs.dataset)
    records = keys.records_key(fingerprint, (256, 320))
    model = keys.model_key(records, "resnet18", WEIGHTS_IDENTITY, inputs.settings, inputs.recipe_revision)
    summary = inputs.dataset.summary()
    return {
        "fingerprint": fingerprint,
        "examples": keys.examples_key(inputs.dataset, fingerprint),
        "records": records,
        "model": model,
        "plan": keys.plan_key(WEIGHTS_IDENTITY, inputs.phases, replicas=2),
        "evaluation": keys.evaluation_key(model, fingerprint, summary, inputs.settings, "pets", ["0123456789abcdef"]),
    }


def changed_keys(inputs):
    return {name for name, key in keys_of(inputs).items() if key != FORMAT_1_KEYS[name]}


def tuple_with_new_field(record, value):
    """The named tuple as a later release would have it, with one more optional field."""
    defaults = [*record._field_defaults.values(), DEFAULT]
    later_type = namedtuple(type(record).__name__, [*record._fields, NEW_FIELD], defaults=defaults)
    return later_type(*record, value)


def model_with_new_field(record, value):
    """The same for a pydantic model."""
    later_type = create_model(type(record).__name__, __base__=type(record), **{NEW_FIELD: (int, DEFAULT)})
    return later_type(**dict(record), **{NEW_FIELD: value})


def with_new_setting(section, value):
    settings = Settings()
    later_section = model_with_new_field(getattr(settings, section), value)
    return Inputs(settings=settings.model_copy(update={section: later_section}))


def with_each_example(change):
    dataset = format_1_dataset()
    dataset.examples = [change(example) for example in dataset.examples]
    return Inputs(dataset=dataset)


def with_new_example_field(value):
    return with_each_example(lambda example: tuple_with_new_field(example, value))


def with_new_box_field(value):
    def change(example):
        return example._replace(boxes=tuple(tuple_with_new_field(box, value) for box in example.boxes))

    return with_each_example(change)


def with_new_source_field(value):
    return with_each_example(lambda example: example._replace(source=tuple_with_new_field(example.source, value)))


def with_new_finding_field(value):
    dataset = format_1_dataset()
    dataset.findings = [model_with_new_field(finding, value) for finding in dataset.findings]
    return Inputs(dataset=dataset)


def with_new_phase_field(value):
    later_type = dataclasses.make_dataclass("Phase", [(NEW_FIELD, int, DEFAULT)], bases=(Phase,), frozen=True)
    return Inputs(phases=[later_type(**vars(phase), **{NEW_FIELD: value}) for phase in format_1_phases()])


def test_format_1s_keys_are_unchanged():
    assert keys_of(Inputs()) == FORMAT_1_KEYS


@pytest.mark.parametrize(
    ("section", "affected"),
    [
        ("train", {"model", "evaluation"}),
        ("augment", {"model", "evaluation"}),
        ("model", {"model", "evaluation"}),
        ("gate", {"evaluation"}),
    ],
)
def test_a_new_setting_changes_keys_only_where_it_differs_from_its_default(section, affected):
    assert keys_of(with_new_setting(section, DEFAULT)) == FORMAT_1_KEYS
    assert changed_keys(with_new_setting(section, NOT_DEFAULT)) == affected
    assert keys_of(with_new_setting(section, NOT_DEFAULT)) != keys_of(with_new_setting(section, NOT_DEFAULT + 1))


@pytest.mark.parametrize(
    ("with_new_field", "affected"),
    [
        (with_new_example_field, {"fingerprint", "examples", "records", "model", "evaluation"}),
        (with_new_box_field, {"fingerprint", "examples", "records", "model", "evaluation"}),
        (with_new_source_field, {"examples"}),
        (with_new_finding_field, {"examples", "evaluation"}),
        (with_new_phase_field, {"plan"}),
    ],
    ids=["Example", "Box", "Source", "Finding", "Phase"],
)
def test_a_new_optional_field_changes_keys_only_where_it_differs_from_its_default(with_new_field, affected):
    assert keys_of(with_new_field(DEFAULT)) == FORMAT_1_KEYS
    assert changed_keys(with_new_field(NOT_DEFAULT)) == affected
    assert keys_of(with_new_field(NOT_DEFAULT)) != keys_of(with_new_field(NOT_DEFAULT + 1))


def test_each_revision_of_the_recipe_trains_again_on_the_same_records():
    second = Inputs(recipe_revision=keys.FIRST_REVISION + 1)
    third = Inputs(recipe_revision=keys.FIRST_REVISION + 2)
    assert changed_keys(second) == {"model", "evaluation"}
    assert keys_of(second)["model"] != keys_of(third)["model"]


def test_settings_that_do_not_bear_on_the_model_change_no_key():
    settings = Settings(train={"memory_budget_mb": 1, "disk_budget_mb": 1, "tpu": "slice"}, retention={"runs": 1})
    assert keys_of(Inputs(settings=settings)) == FORMAT_1_KEYS


def test_tiles_enter_keys_only_through_the_records():
    assert keys_of(Inputs(settings=Settings(model={"tiles": 640}))) == FORMAT_1_KEYS
    tilings = [
        None,
        Tiling(side=640, overlap=80),
        Tiling(side=800, overlap=80),
        Tiling(side=640, overlap=96),
        Tiling(side=640, overlap=80, whole_image=True),
    ]
    assert len({keys.records_key("data", (448, 448), tiling) for tiling in tilings}) == len(tilings)

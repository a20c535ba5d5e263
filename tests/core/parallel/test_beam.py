import pytest

from shardline.core.errors import InputError
from shardline.core.parallel.beam import runner_in
from shardline.core.settings.loading import load_settings
from shardline.pipelines.request import make_request


@pytest.mark.parametrize(
    ("flags", "runner"),
    [
        ("--runner=DirectRunner", ""),
        ("--runner DataflowRunner --project p", "dataflow"),
        ("--runner=SparkRunner --runner=flink", "flink"),
    ],
)
def test_the_runner_is_read_from_the_flags(flags, runner):
    settings = load_settings(overrides={"beam.options": flags})
    assert runner_in(settings.beam.options) == runner


@pytest.mark.parametrize(
    ("flags", "words"),
    [("dataflow", "should be Beam's flags"), ("--project=p", "no runner"), ("--runner=DataflowRunner", "cannot reach")],
)
def test_flags_that_cannot_work_are_refused(tmp_path, flags, words):
    with pytest.raises(InputError, match=words):
        make_request(tmp_path, tmp_path / "root", None, load_settings(None, {"beam.options": flags}))

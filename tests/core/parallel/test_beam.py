import sys

import pytest
from networks import run_stages, write_squares

from shardline.core.errors import InputError
from shardline.core.parallel.beam_flags import runner_in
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


def test_records_are_the_same_bytes_with_and_without_beam(tmp_path):
    data = write_squares(tmp_path / "squares", count=20)
    _, plain = run_stages(data, tmp_path / "plain", {}, until="transform")
    _, beam = run_stages(data, tmp_path / "beam", {"beam.options": "--runner=DirectRunner"}, until="transform")
    assert "apache_beam" in sys.modules
    assert any(name.endswith(".tfrecord") for name in plain["transform"].files)
    for stage, manifest in plain.items():
        assert (manifest.key, manifest.files) == (beam[stage].key, beam[stage].files)

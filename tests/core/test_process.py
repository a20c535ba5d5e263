import os
import subprocess
import sys

import pytest

from shardline.core import process


def run(program):
    command = [sys.executable, "-c", f"import os, sys\nfrom shardline.core import process\n{program}"]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_host_program_gets_its_environment_back(monkeypatch):
    monkeypatch.setenv("HOSTS_OWN", "old")
    before = dict(os.environ)
    with process.borrowed_environment({"HOSTS_OWN": "new", "OURS": "1"}):
        assert (os.environ["HOSTS_OWN"], os.environ["OURS"]) == ("new", "1")
        os.environ["THE_LIBRARYS"] = "1"
    assert os.environ == before


def test_an_entry_point_keeps_the_variables():
    done = run("process.take_over()\nwith process.borrowed_environment({'OURS': '1'}): pass\nprint(os.environ['OURS'])")
    assert done.stdout == "1\n"


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("process.skip_teardown().set()", 0),
        ("process.skip_teardown().set(); raise KeyError", 1),
        ("process.skip_teardown(); sys.exit(2)", 2),
        ("process.skip_teardown(status_of_failure=1); sys.exit(2)", 1),
    ],
)
def test_skipping_the_teardown_keeps_the_output_and_hides_no_failure(ending, status):
    done = run(f"print('said'); {ending}")
    assert (done.stdout, done.returncode) == ("said\n", status)


@pytest.mark.heavy
def test_importing_keras_leaves_a_host_programs_environment_alone(monkeypatch):
    for name in [name for name in os.environ if name.startswith("TF")]:
        monkeypatch.delenv(name)
    done = run("before = dict(os.environ)\nimport shardline.models.runtime\nprint(os.environ == before)")
    assert (done.stdout, done.stderr) == ("True\n", "")

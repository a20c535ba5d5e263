"""What `import shardline` offers, and what it costs."""

import subprocess
import sys
import tomllib
from pathlib import Path

import command
import pytest

import shardline
from shardline import pipelines
from shardline.core.errors import InputError, ShardlineError
from shardline.inference.model import Model, load
from shardline.inference.result import Result
from shardline.pipelines.local.runner import run
from shardline.pipelines.result import RunResult

CHECKOUT = Path(__file__).parents[2]
FOR_RUNS = {"InputError": InputError, "RunResult": RunResult, "ShardlineError": ShardlineError, "run": run}
PUBLIC = FOR_RUNS | {"Model": Model, "Result": Result, "load": load}
HEAVY_LIBRARIES = {"apache_beam", "cv2", "kfp", "official", "tensorflow", "tf_keras"}


def libraries_loaded_by(statement):
    """The top-level packages outside the standard library that a statement imports in a fresh Python."""
    script = f"import sys\nbefore = set(sys.modules)\n{statement}\nprint(*set(sys.modules) - before)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    packages = {module.partition(".")[0] for module in done.stdout.split()}
    return packages - sys.stdlib_module_names


@pytest.mark.parametrize(("module", "names"), [(shardline, PUBLIC), (pipelines, FOR_RUNS)])
def test_both_modules_give_the_same_objects(module, names):
    assert set(module.__all__) == set(names)
    for name, expected in names.items():
        assert getattr(module, name) is expected


@pytest.mark.parametrize("module", [shardline, pipelines])
def test_an_unknown_name_is_an_attribute_error(module):
    with pytest.raises(AttributeError, match=f"'{module.__name__}' has no attribute 'train'"):
        _ = module.train


def test_dir_lists_the_lazy_names():
    assert set(PUBLIC) <= set(dir(shardline))


@pytest.mark.parametrize(
    "statement", ["import shardline", "import shardline.pipelines", "from shardline import InputError, ShardlineError"]
)
def test_the_package_and_its_errors_load_no_library(statement):
    assert libraries_loaded_by(statement) == {"shardline"}


def test_importing_run_and_load_leaves_the_heavy_libraries_for_later():
    loaded = libraries_loaded_by("from shardline import Model, Result, RunResult, load, run")
    assert "pydantic" in loaded
    assert not loaded & HEAVY_LIBRARIES


def test_run_raises_the_public_error(tmp_path):
    with pytest.raises(shardline.InputError, match="there is no such folder"):
        shardline.run(tmp_path / "missing", root=tmp_path / "root")


def test_the_command_prints_the_projects_version():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert command.shardline("--version").stdout == f"shardline {project['version']}\n"

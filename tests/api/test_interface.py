"""What `import shardline` offers, and what it costs."""

import ast
import inspect
import subprocess
import sys
import tomllib
from pathlib import Path

import command
import pytest
import typer

import shardline
from shardline.cli.main import app

CHECKOUT = Path(__file__).parents[2]
HEAVY_LIBRARIES = {"apache_beam", "cv2", "kfp", "official", "tensorflow", "tf_keras"}
COMMANDS = typer.main.get_command(app).commands
KEYWORDS = {"--set": "settings", "--try": "tries", "-i": "input_dir", "-o": "output_file", "-l": "label_map_dir"}


def libraries_loaded_by(statement):
    """The top-level packages outside the standard library that a statement imports in a fresh Python."""
    script = f"import sys\nbefore = set(sys.modules)\n{statement}\nprint(*set(sys.modules) - before)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    packages = {module.partition(".")[0] for module in done.stdout.split()}
    return packages - sys.stdlib_module_names


def test_type_checkers_see_every_public_name_where_it_is_defined():
    source = ast.parse((CHECKOUT / "api/__init__.py").read_text())
    imports = [node for node in ast.walk(source) if isinstance(node, ast.ImportFrom) and node.module != "typing"]
    declared = {alias.name: node.module for node in imports for alias in node.names}
    assert declared == {name: getattr(shardline, name).__module__ for name in shardline.__all__}
    assert set(declared) <= set(dir(shardline))


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_a_function_with_its_flags_and_their_defaults(name):
    function = getattr(shardline, "list_models" if name == "models" else name.replace("-", "_"))
    parameters = inspect.signature(function).parameters
    for option in COMMANDS[name].params:
        flag = option.opts[0]
        if flag.startswith("-") and flag != "--json" and not option.hidden:
            default = parameters[KEYWORDS.get(flag, flag.removeprefix("--").replace("-", "_"))].default
            assert default in (option.default, inspect.Parameter.empty), flag
    assert f"shardline.{function.__name__}(" in function.__doc__, "it lacks an example"


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="'shardline' has no attribute 'train'"):
        _ = shardline.train


@pytest.mark.parametrize(
    "statement", ["import shardline", "import shardline.pipelines", "from shardline import InputError, ShardlineError"]
)
def test_the_package_and_its_errors_load_no_library(statement):
    assert libraries_loaded_by(statement) == {"shardline"}


@pytest.mark.parametrize(("names", "needed"), [("Model, Result, RunResult, load, run", set()), ("*", {"cv2"})])
def test_importing_names_leaves_the_heavy_libraries_for_later(names, needed):
    loaded = libraries_loaded_by(f"from shardline import {names}")
    assert "pydantic" in loaded
    assert loaded & HEAVY_LIBRARIES <= needed


def test_importing_every_name_leaves_the_environment_alone():
    script = "import os\nbefore = dict(os.environ)\nfrom shardline import *\nassert os.environ == before, os.environ"
    done = subprocess.run([sys.executable, "-c", script], env={"LD_LIBRARY_PATH": "/opt/own"}, capture_output=True)
    assert done.returncode == 0, done.stderr


def test_run_raises_the_public_error(tmp_path):
    with pytest.raises(shardline.InputError, match="there is no such folder"):
        shardline.run(tmp_path / "missing", root=tmp_path / "root")


def test_the_command_prints_the_projects_version():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert command.shardline("--version").stdout == f"shardline {project['version']}\n"

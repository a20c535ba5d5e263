"""Shardline as users install it, run from outside the checkout."""

import json
import os
import runpy
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from importlib.metadata import requires
from pathlib import Path

import pytest
from packaging.requirements import Requirement

CHECKOUT = Path(__file__).parents[1]
TFX = "pipelines/tfx"


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_every_source_file_is_packaged_but_the_tfx_distribution(monkeypatch):
    monkeypatch.chdir(CHECKOUT)
    setup = runpy.run_path("setup.py")
    source = set()
    for top in ["api", *setup["FOLDERS"]]:
        source.update(path for path in Path(top).rglob("*") if path.is_file())
    source = {path for path in source if "__pycache__" not in path.parts and not path.is_relative_to(TFX)}

    packaged = set()
    for package in setup["packages"]():
        folder = Path("api") if package == "shardline" else Path(*package.split(".")[1:])
        for pattern in ["*.py", *setup["DATA_FILES"]]:
            packaged.update(folder.glob(pattern))
    assert packaged == source, "a folder lacks its __init__.py, or setup.py lacks a pattern in DATA_FILES"


def test_the_cuda_pins_satisfy_tensorflow_and_the_gpu_extra_and_serve_a_v100():
    lines = (CHECKOUT / "docker/requirements-gpu.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    extra = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["optional-dependencies"]["gpu"]
    wanted = [Requirement(line) for line in [*requires("tensorflow"), *extra] if line.startswith("nvidia-")]
    assert {requirement.name for requirement in wanted} == pins.keys()
    assert all(pins[requirement.name] in requirement.specifier for requirement in wanted)
    assert not all("9.11" in requirement.specifier for requirement in wanted if "cudnn" in requirement.name)


def pins_in(*files):
    lines = [line.partition("#")[0].strip() for file in files for line in (CHECKOUT / file).read_text().splitlines()]
    return {(pin.name, str(pin.specifier)) for pin in map(Requirement, filter(lambda line: "==" in line, lines))}


def test_the_light_install_pins_its_group_at_the_tested_versions():
    light = pins_in("requirements-serve.txt")
    assert light <= pins_in("requirements.txt", "requirements-dev.txt")
    group = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["dependency-groups"]["serve"]
    assert set(group) <= {name for name, _ in light}


def test_the_demo_installs_cuda_where_there_is_a_card(tmp_path):
    nvidia_smi = tmp_path / "nvidia-smi"
    nvidia_smi.write_text("#!/bin/sh\necho 'GPU 0: Tesla T4'\n")
    nvidia_smi.chmod(0o755)
    with_card = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    plan = ["make", "--dry-run", "--always-make", "demo"]
    assert "requirements-gpu.txt" in call(*plan, cwd=CHECKOUT, env=with_card)
    assert "requirements-gpu.txt" not in call(*plan, "HAS_GPU=", cwd=CHECKOUT, env=with_card)


def build_wheel(folder):
    litter = shutil.ignore_patterns(".*", "build", "*.egg-info", "node_modules", "shardline-runs")
    copy = shutil.copytree(CHECKOUT, folder / "copy", ignore=litter)
    call(sys.executable, "-m", "build", "--outdir", folder, copy)
    [wheel] = folder.glob("*.whl")
    return wheel


def install(requirement, environment):
    """Install into a new environment, check that Shardline is imported from there, and list its files."""
    python = environment / "bin/python"
    call(sys.executable, "-m", "venv", "--without-pip", environment)
    call(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", requirement)
    # The dependencies are borrowed. A folder named in a .pth file does not bring the editable install along.
    [packages] = environment.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    where = call(python, "-c", "import shardline.core; print(shardline.core.__file__)", cwd=environment)
    assert where.startswith(str(packages))
    assert not list(packages.rglob("*tfx*"))
    return {path.relative_to(packages) for path in packages.glob("shardline/**/*")}


@pytest.mark.heavy
def test_the_wheel_and_git_install_the_same_files_and_they_run_the_demo(tmp_path):
    from_wheel = install(build_wheel(tmp_path), tmp_path / "wheel")
    from_git = install(f"git+{CHECKOUT.as_uri()}", tmp_path / "git")
    assert from_git == from_wheel, "git installs the last commit: are all source files committed?"
    assert "demo" in call(tmp_path / "git/bin/shardline", "--help", cwd=tmp_path)

    quick = ["--set", "train.steps=75", "--set", "model.image_size=160"]
    result = json.loads(call(tmp_path / "wheel/bin/shardline", "demo", *quick, "--json", cwd=tmp_path))
    assert result["blessed"]
    assert Path(result["report"]).is_file()

"""Shardline as users install it, run from outside the checkout."""

import json
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
TFX = "pipelines/tfx"


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_every_source_folder_is_packaged_but_the_tfx_distribution():
    setuptools = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))["tool"]["setuptools"]
    patterns = ["*.py", *setuptools["package-data"]["*"]]
    folders = {
        file.parent.relative_to(CHECKOUT)
        for top in setuptools["package-dir"].values()
        for pattern in patterns
        for file in (CHECKOUT / top).rglob(pattern)
    }
    packages = {".".join(["shardline", *folder.parts]) for folder in folders if not folder.is_relative_to(TFX)}
    assert set(setuptools["packages"]) == packages, "correct the list of packages in pyproject.toml"


@pytest.mark.heavy
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo(tmp_path, source):
    requirement = f"git+{CHECKOUT.as_uri()}"
    if source == "wheel":
        litter = shutil.ignore_patterns(".*", "build", "*.egg-info", "shardline-runs")
        call(
            sys.executable,
            "-m",
            "build",
            "--outdir",
            tmp_path,
            shutil.copytree(CHECKOUT, tmp_path / "copy", ignore=litter),
        )
        [requirement] = tmp_path.glob("*.whl")
    call(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    call(sys.executable, "-m", "pip", "--python", tmp_path / "venv/bin/python", "install", "--no-deps", requirement)
    # The dependencies are borrowed. A folder named in a .pth file does not bring the editable install along.
    [packages] = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    where = call(tmp_path / "venv/bin/python", "-c", "import shardline.core as c; print(c.__file__)", cwd=tmp_path)
    assert where.startswith(str(packages))
    assert not list(packages.rglob("*tfx*"))
    quick = ["--set", "train.steps=75", "--set", "model.image_size=160"]
    result = json.loads(call(tmp_path / "venv/bin/shardline", "demo", *quick, "--json", cwd=tmp_path))
    assert result["blessed"] and Path(result["report"]).is_file()

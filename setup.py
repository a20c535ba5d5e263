"""Install `api/` as `shardline`, and each other source folder as a package inside it. The rest is in pyproject.toml."""

from setuptools import find_packages, setup

FOLDERS = ["cli", "tools", "pipelines", "components", "training", "evaluation", "dataset", "store", "vision", "core"]

# pipelines/tfx is a distribution of its own. It has no __init__.py, so it is not found here.
found = find_packages(include=[pattern for folder in FOLDERS for pattern in (folder, f"{folder}.*")])

setup(
    packages=["shardline", *(f"shardline.{package}" for package in found)],
    package_dir={"shardline": "api"} | {f"shardline.{folder}": folder for folder in FOLDERS},
    package_data={"": ["py.typed", "*.html", "templates/*"]},
    include_package_data=False,
)

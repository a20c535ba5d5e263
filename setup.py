"""Install `api/` as `shardline`, and each other source folder as a package inside it. The rest is in pyproject.toml."""

from setuptools import find_packages, setup

FOLDERS = [
    "cli",
    "tools",
    "pipelines",
    "components",
    "training",
    "evaluation",
    "dataset",
    "store",
    "inference",
    "models",
    "tasks",
    "core",
]
DATA_FILES = ["py.typed", "*.html", "templates/*"]


def packages() -> list[str]:
    """pipelines/tfx is a distribution of its own. It has no __init__.py, so it is not found here."""
    subfolders = [f"{folder}.*" for folder in FOLDERS]
    found = find_packages(include=FOLDERS + subfolders)
    return ["shardline", *(f"shardline.{package}" for package in found)]


if __name__ == "__main__":
    setup(
        packages=packages(),
        package_dir={"shardline": "api"} | {f"shardline.{folder}": folder for folder in FOLDERS},
        package_data={"": DATA_FILES},
        include_package_data=False,
    )

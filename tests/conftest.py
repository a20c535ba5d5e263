import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from shardline.core import process

os.environ.update(process.tensorflow_defaults() | process.KERAS_2)  # as the command has them while it trains
os.environ["NO_GCE_CHECK"] = "true"
os.environ.setdefault("CUDA_VISIBLE_DEVICES", "")  # the tests expect the CPU
signal.signal(signal.SIGINT, signal.default_int_handler)  # tests press Ctrl-C, which a background job inherits ignored

settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=25, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

collect_ignore = ["tpu"]  # it needs an environment of its own: `make test-tpu-compile`

TESTS = Path(__file__).parent
# Each file runs in one process. A slow one that started last would leave the other processes idle.
SLOWEST_FIRST = [
    "models/test_catalog.py",
    "integration/test_containers.py",
    "integration/test_faults.py",
    "test_tutorial.py",
    "cli/test_detection_run.py",
    "integration/test_dask.py",
    "integration/test_replicas.py",
    "components/test_retraining.py",
    "components/test_damaged_root.py",
    "training/test_training.py",
    "components/test_segmentation_run.py",
    "components/test_multilabel_run.py",
    "integration/test_bucket_run.py",
    "integration/test_s3_run.py",
    "inference/exports/test_conversion.py",
    "test_packaging.py",
    "cli/test_export_command.py",
    "test_notebook.py",
    "cli/test_labelling_loop.py",
    "components/test_classification_run.py",
    "models/weights/test_restore.py",
    "integration/test_pods.py",
    "integration/test_beam_runner.py",
    "components/test_tiled_run.py",
    "models/networks/test_detr.py",
    "cli/test_serve_command.py",
    "cli/test_default_detector.py",
    "test_stored_roots.py",
    "test_readme.py",
]


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    places = {TESTS / name: place for place, name in enumerate(SLOWEST_FIRST)}
    items.sort(key=lambda item: places.get(item.path, len(places)))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    """A network's random weights would otherwise depend on the tests before it, and so would its rounding errors."""
    if keras := sys.modules.get("tf_keras"):
        keras.utils.set_random_seed(0)


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("SHARDLINE_TEST_DATA") or Path(__file__).parents[2] / "shared/data").resolve()
    if not (folder / "bccd").is_dir():
        pytest.skip("needs the public data sets; point SHARDLINE_TEST_DATA at them")
    return folder

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ["NO_GCE_CHECK"] = "true"

settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=25, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("SHARDLINE_TEST_DATA") or Path(__file__).parents[2] / "shared/data").resolve()
    if not (folder / "bccd").is_dir():
        pytest.skip("needs the public data sets; point SHARDLINE_TEST_DATA at them")
    return folder

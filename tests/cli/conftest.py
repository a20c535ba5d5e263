import pytest
from kfp_stand_in import kfp_stand_in


@pytest.fixture
def server():
    with kfp_stand_in() as server:
        yield server

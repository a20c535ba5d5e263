import pytest

from shardline.core.text.display import rate


@pytest.mark.parametrize(
    ("per_second", "shown"),
    [(2212.4, "2,212"), (17.4, "17"), (2, "2.0"), (0.64, "0.6"), (0.14, "0.14"), (0.043, "0.043"), (0.004, "0.004")],
)
def test_a_slow_rate_keeps_its_digits(per_second, shown):
    assert rate(per_second) == shown

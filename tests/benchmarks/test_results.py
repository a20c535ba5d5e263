from benchmarks.registry import Result
from benchmarks.results import add_row, as_row, read_rows


def test_a_case_replaces_its_own_row_and_the_others_keep_their_conditions(tmp_path):
    file = tmp_path / "bench.json"
    add_row(file, "time", as_row(Result(10, 20, "s"), 3, {"commit": "first"}))
    add_row(file, "rate", as_row(Result(10, 20, "images/s"), 3, {"commit": "first"}))
    add_row(file, "time", as_row(Result(5, 20, "s"), 3, {"commit": "second"}))
    rows = {name: (row["ratio"], row["met"], row["commit"]) for name, row in read_rows(file).items()}
    assert rows == {"time": (4, True, "second"), "rate": (0.5, False, "first")}


def test_a_quick_run_that_misses_its_score_has_figures_but_no_ratio():
    row = as_row(Result(1, 20, "s", miss="too low"), 3, {})
    assert (row["ratio"], row["met"]) == (None, False)
    assert (row["ours"], row["baseline"], row["miss"]) == (1, 20, "too low")

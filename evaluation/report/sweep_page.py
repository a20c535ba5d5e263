"""Write the page that compares a sweep's trials: one HTML file."""

from shardline.core import storage
from shardline.evaluation.report.charts import Line, line_chart
from shardline.evaluation.report.rendering import render
from shardline.store.sweeps import Sweep

MOST_CURVES = 10  # the charts have no more colours


def write_sweep_page(
    location: str, name: str, sweep: Sweep, metric: str, interval: tuple[float, float] | None, report_link: str
) -> None:
    """`interval` and `report_link` are the best trial's."""
    lines = [
        Line(f"trial {number}", [(100 * share, score) for share, score in trial.curve])
        for number, trial in sweep.ranked[:MOST_CURVES]
        if trial.curve
    ]
    page = render(
        "sweep.html",
        name=name,
        sweep=sweep,
        best=sweep.trials[sweep.best],
        metric=metric,
        interval=interval,
        report_link=report_link,
        curves=line_chart(lines, "% of the schedule", y_most=1, dots=True),
    )
    storage.write_bytes(location, page.encode(errors="backslashreplace"))

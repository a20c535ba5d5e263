from shardline.evaluation.report import charts
from shardline.evaluation.report.charts import Line, line_chart


def test_points_land_between_round_ticks():
    chart = line_chart([Line("loss", [(0, 0), (800, 1)])], "step", y_most=1)
    assert [text for _, text in chart.x_ticks] == ["0", "200", "400", "600", "800"]
    corners = [(charts.LEFT, charts.HEIGHT - charts.BOTTOM), (charts.WIDTH - charts.RIGHT, charts.TOP)]
    assert chart.lines[0].points == corners


def test_nothing_to_draw_gives_no_chart():
    assert line_chart([Line("empty", [])], "step") is None

from typer.testing import CliRunner

from shardline.cli.main import app


def test_the_columns_line_up_and_only_xception_is_marked_untested():
    _, *rows, for_masks = CliRunner().invoke(app, ["models"], catch_exceptions=False).stdout.splitlines()
    assert len({row.index(" M  ") for row in rows}) == 1
    assert [row.split()[1] for row in rows if row.endswith("untested")] == ["xception"]
    assert "dinov2-small" in for_masks
    assert "detr" not in for_masks

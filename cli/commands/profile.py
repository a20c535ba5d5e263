"""`shardline profile`."""

from typing import Annotated

import typer

from shardline.cli.commands.run import Preset, RootOption
from shardline.cli.common import Assignments, Config, Data, Json, out, print_json, progress_bar
from shardline.core.settings.loading import load_settings, parse_assignments
from shardline.store.root import DEFAULT_ROOT

KEPT = {"images": "decoded pictures", "records": "encoded records", "nothing": "nothing"}


def profile(
    data: Data,
    root: RootOption = DEFAULT_ROOT,
    name: Annotated[str | None, typer.Option(help="As for `run`, which then reuses the records.")] = None,
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Measure reading, decoding, augmenting and the training step on this machine."""
    from shardline.pipelines.request import make_request
    from shardline.tools.model.profile import profile_training

    overrides = parse_assignments(assignments or []) | ({"preset": preset} if preset else {})
    with progress_bar("profile") as progress:
        result = profile_training(make_request(data, root, name, load_settings(config, overrides)), progress)
    if as_json:
        print_json(result.model_dump())
        return
    for part, rate in result.images_per_second.items():
        slowest = part == result.bottleneck
        out.print(
            f"{part.replace('_', ' '):<12}{rate:>10,.0f} images/s{'   ← bottleneck' * slowest}", style="bold" * slowest
        )
    out.print(f"\nThe memory budget lets it cache {KEPT[result.caching]}.")
    out.print(f"This host can feed an accelerator about {result.accelerator_images_per_second:,.0f} images/s.")
    out.print(result.advice)

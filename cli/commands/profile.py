"""`shardline profile`."""

from typing import Annotated

import typer

from shardline.cli.commands.run import Preset, RootOption
from shardline.cli.common import Assignments, Config, Data, Json, out, print_json, progress_bar
from shardline.core.settings.loading import load_settings, parse_assignments
from shardline.core.text.display import rate
from shardline.store.root import DEFAULT_ROOT

CACHED = {"images": "decoded images", "records": "encoded records", "nothing": "nothing"}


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

    overrides = parse_assignments(assignments or [])
    if preset:
        overrides["preset"] = preset
    with progress_bar("profile") as progress:
        request = make_request(data, root, name, load_settings(config, overrides))
        result = profile_training(request, progress)
    if as_json:
        print_json(result.model_dump())
        return
    for part, per_second in result.images_per_second.items():
        line = f"{part.replace('_', ' '):<12}{rate(per_second):>10} images/s"
        if part == result.bottleneck:
            out.print(f"{line}   ← bottleneck", style="bold")
        else:
            out.print(line)
    out.print(f"\nThe memory budget lets it cache {CACHED[result.caching]}.")
    out.print(f"This host can feed an accelerator about {rate(result.accelerator_images_per_second)} images/s.")
    out.print(result.advice)

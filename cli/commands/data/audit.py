"""`shardline audit`."""

import os
from typing import TYPE_CHECKING, Annotated

import typer

from shardline.cli.commands.classic import output_file
from shardline.cli.commands.run import RootOption
from shardline.cli.common import (
    Assignments,
    Config,
    Json,
    SeveralData,
    out,
    print_json,
    print_table,
    progress_bar,
    settings_from,
)
from shardline.core import storage
from shardline.core.errors import bad_input
from shardline.core.settings.loading import with_more_data
from shardline.core.text.display import counted, printable
from shardline.store.root import DEFAULT_ROOT, Root

if TYPE_CHECKING:
    from shardline.tools.data.audit.suspects import Audit

MOST_SHOWN = 15


def audit(
    data: SeveralData,
    report: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write an HTML page that shows every suspect.")
    ] = None,
    root: RootOption = DEFAULT_ROOT,
    config: Config = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Rank the labels that are most likely to be wrong. The data is not changed."""
    from shardline.tools.data.audit.auditing import audit_labels
    from shardline.tools.data.audit.page import audit_page

    settings = with_more_data(settings_from(config, assignments), data[1:])
    if report is not None:
        report = output_file(report, "--report")
        if not report.lower().endswith((".html", ".htm")):
            raise bad_input(report, "the report is a web page", "Give --report a name that ends in .html.")
    locations = [storage.absolute(typed) for typed in data]
    for typed, location in zip(data, locations, strict=True):
        if not (storage.is_folder(location) or storage.is_file(location)):
            raise bad_input(typed, "there is no such folder or file", "Give a folder or .zip of labelled images.")
    caches = Root(storage.absolute(root))
    caches.create()
    with progress_bar("audit") as progress:
        result = audit_labels(locations[0], caches, settings, progress)
        if report:
            progress.start("writing the page", 0)
            page = audit_page(result, ", ".join(map(os.path.basename, locations)))
            storage.write_bytes(report, page.encode(errors="backslashreplace"))
    if as_json:
        print_json({"suspects": [suspect.as_json() for suspect in result.suspects], "warnings": result.warnings})
    else:
        _print_audit(result, report)


def _print_audit(result: "Audit", report: str | None) -> None:
    from shardline.tools.data.audit.suspects import FIXES, LIKELY

    summary = result.dataset.summary()
    audited = counted(summary.images, "image")
    if summary.boxes:
        audited += f" with {counted(summary.boxes, 'box')}"
    if result.suspects:
        found = f"{counted(len(result.suspects), 'suspect')}, {result.likely} with a score of {LIKELY} or more"
    else:
        found = "no label looks wrong"
    out.print(f"\nAudited {audited}, using {result.model_name}: {found}", style="bold")

    if shown := result.suspects[:MOST_SHOWN]:
        rows = [[f"{one.score:.2f}", one.kind_in_words, one.description, one.example.name] for one in shown]
        out.print()
        print_table([["Score", "Kind", "Why", "File"], *rows])
        if len(result.suspects) > len(shown):
            out.print(f"… and {len(result.suspects) - len(shown):,} more")
        out.print("\nLook at them from the top until they turn out to be sound. In your labelling tool:")
        for kind, fix in {suspect.kind_in_words: FIXES[suspect.kind] for suspect in shown}.items():
            out.print(f"  {kind}: {fix}")
        out.print("Then audit again; the features are cached.")
    for warning in result.warnings:
        out.print(f"\nWarning: {warning}", style="yellow")
    if any(finding.action == "skipped" for finding in summary.findings):
        out.print("\nSome files or labels were skipped, and so not audited: `shardline check` lists them.")
    if report:
        out.print(f"\nReport: {printable(report)}")
    elif result.suspects:
        out.print("\nTo see the images, add --report audit.html")

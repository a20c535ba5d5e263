"""Finding wrong labels."""

import os
from functools import partial
from typing import Any

from rich.console import Console

from shardline import isolation
from shardline.arguments import DEFAULT_ROOT, Location, Locations, Overrides, data_and_settings, listed, output_page
from shardline.core import storage
from shardline.core.console import Shown, print_table, progress_bar
from shardline.core.data.dataset import DataSummary
from shardline.core.progress import Progress
from shardline.core.settings.schema import Settings
from shardline.core.text.display import counted, printable
from shardline.pipelines.request import require_data
from shardline.store.root import Root
from shardline.tools.data.audit.suspects import FIXES, LIKELY, Suspect

MOST_SHOWN = 15


class AuditResult(Shown):
    """The `suspects`, the likeliest first, and `warnings` of what could not be judged."""

    suspects: list[Suspect]
    warnings: list[str]
    data: DataSummary
    model_name: str
    report: str | None

    def _json(self) -> dict[str, Any]:
        return {"suspects": [suspect.as_json() for suspect in self.suspects], "warnings": self.warnings}

    def show(self, out: Console) -> None:
        audited = counted(self.data.images, "image")
        if self.data.boxes:
            audited += f" with {counted(self.data.boxes, 'box')}"
        found = "no label looks wrong"
        if self.suspects:
            likely = sum(suspect.score >= LIKELY for suspect in self.suspects)
            found = f"{counted(len(self.suspects), 'suspect')}, {likely} with a score of {LIKELY} or more"
        out.print(f"\nAudited {audited}, using {self.model_name}: {found}", style="bold")

        if shown := self.suspects[:MOST_SHOWN]:
            in_words = {suspect.kind: suspect.kind_in_words for suspect in shown}
            rows = [[f"{one.score:.2f}", in_words[one.kind], one.description, one.file] for one in shown]
            out.print()
            print_table(out, [["Score", "Kind", "Why", "File"], *rows])
            if len(self.suspects) > len(shown):
                out.print(f"… and {len(self.suspects) - len(shown):,} more")
            out.print("\nLook at them from the top until they turn out to be sound. In your labelling tool:")
            for kind, words in in_words.items():
                out.print(f"  {words}: {FIXES[kind]}")
            out.print("Then audit again; the features are cached.")
        for warning in self.warnings:
            out.print(f"\nWarning: {warning}", style="yellow")
        if any(finding.action == "skipped" for finding in self.data.findings):
            out.print("\nSome files or labels were skipped, and so not audited: `shardline check` lists them.")
        if self.report:
            out.print(f"\nReport: {printable(self.report)}")
        elif self.suspects:
            out.print("\nTo see the images, add --report audit.html")


def audit(
    data: Locations,
    *,
    report: Location | None = None,
    root: Location = DEFAULT_ROOT,
    config: Location | None = None,
    settings: Overrides | None = None,
    isolated: bool = True,
) -> AuditResult:
    """Rank the labels that are most likely to be wrong. The data is not changed.

    >>> shardline.audit("photos").suspects[0].file
    """
    locations, loaded = data_and_settings(data, config, settings)
    page = None if report is None else output_page(report, "--report")
    require_data(listed(data))
    caches = Root(storage.absolute(root))
    caches.create()
    with progress_bar("audit") as progress:
        return isolation.call(partial(_audit, locations, caches, loaded, page), progress, isolated)


def _audit(data: list[str], root: Root, settings: Settings, page: str | None, progress: Progress) -> AuditResult:
    from shardline.tools.data.audit.auditing import audit_labels
    from shardline.tools.data.audit.page import audit_page

    found = audit_labels(data[0], root, settings, progress)
    if page:
        progress.start("writing the page", 0)
        html = audit_page(found, ", ".join(map(os.path.basename, data)))
        storage.write_bytes(page, html.encode(errors="backslashreplace"))
    return AuditResult(
        suspects=found.suspects,
        warnings=found.warnings,
        data=found.dataset.summary(),
        model_name=found.model_name,
        report=page,
    )

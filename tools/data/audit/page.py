"""The audit's page: one HTML file that refers to nothing outside it."""

from collections import Counter

from shardline.core.data.dataset import Example
from shardline.core.text.display import printable
from shardline.evaluation.report.gallery import Entry, Topic, content_security_policy, gallery
from shardline.evaluation.report.rendering import render
from shardline.tasks import TASKS
from shardline.tasks.review import Mark
from shardline.tools.data.audit.suspects import FIXES, LIKELY, Audit, Suspect

LEGEND = {"wrong": "suspect label", "missed": "suggested box", "true": "other labels"}


def audit_page(audit: Audit, title: str) -> str:
    examples = {example.name: example for example in audit.dataset.examples}
    entries = [_entry(audit, suspect, examples[suspect.file]) for suspect in audit.suspects]
    return render(
        "audit.html",
        title=title,
        audit=audit,
        data=audit.dataset.summary(),
        likely=LIKELY,
        kinds=Counter(suspect.kind for suspect in audit.suspects),
        fixes=FIXES,
        policy=content_security_policy(),
        style=render("report.css"),
        gallery=gallery(entries, LEGEND if TASKS[audit.dataset.task].has_boxes else {}),
    )


def _entry(audit: Audit, suspect: Suspect, example: Example) -> Entry:
    """It is found under the class that it has, and under the one that it should have."""
    classes = [name for name in (suspect.label, suspect.suggested) if name is not None] or ["nothing"]
    marks = []
    for box in example.instances.objects.rows():
        name = audit.dataset.labels[box.label]
        is_suspect = box[:4] == suspect.box and name == suspect.label
        marks.append(Mark(box[:4], name, name, "wrong" if is_suspect else "true", box.mask if is_suspect else None))
    if suspect.suggested_box and suspect.suggested is not None:
        marks.append(
            Mark(suspect.suggested_box, suspect.suggested, f"{suspect.suggested}?", "missed", suspect.suggested_mask)
        )
    caption = f"{suspect.score:.2f} · {printable(suspect.description)}"
    return Entry(example, caption, {Topic(suspect.kind_in_words, name) for name in classes}, marks)

"""The findings that a reader has to know before the scores."""

from shardline.core.data.dataset import Finding

KINDS = ("similar_scenes", "uneven_split", "trained_on")


def score_warnings(findings: list[Finding]) -> list[str]:
    return [finding.message for finding in findings if finding.kind in KINDS]

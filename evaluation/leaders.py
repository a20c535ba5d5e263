"""The earlier versions that stay baselines, so that small losses of one class or metric cannot add up."""

import math

from shardline.store.manifests import Comparison

MOST_LEADERS = 4  # each is kept on disk, and runs on every new eval image


def leading_versions(comparisons: list[Comparison]) -> list[int]:
    """For each figure in which the candidate is behind, the baseline that is furthest ahead. The clearest leads win."""
    leads: dict[tuple[str | None, str], tuple[float, int]] = {}
    for comparison in comparisons:
        for row in (comparison.overall, *comparison.classes):
            for metric, change in row.by_metric("").items():
                lead = change.drop * math.sqrt(row.count)  # a small class's figures are mostly noise
                if lead > leads.get((row.label, metric), (0, 0))[0]:
                    leads[row.label, metric] = lead, comparison.version
    clearest_first = (version for _, version in sorted(leads.values(), reverse=True))
    return list(dict.fromkeys(clearest_first))[:MOST_LEADERS]

"""import-linter orders the packages. Its contract against circles misses those between a package and its own files."""

from graphlib import CycleError, TopologicalSorter

import grimp
import pytest


def test_no_files_import_each_other_in_a_circle():
    """Imports inside a function or for type checking count too."""
    graph = grimp.build_graph("shardline", cache_dir=None)
    importers = {module: graph.find_modules_that_directly_import(module) for module in sorted(graph.modules)}
    assert importers["shardline.core.errors"]
    try:
        TopologicalSorter(importers).prepare()
    except CycleError as error:
        pytest.fail(" imports ".join(error.args[1]), pytrace=False)

import ast
from pathlib import Path

import benchmarks.cases
from benchmarks.registry import CASES


def test_make_bench_has_every_case_that_is_written():
    written = set()
    for file in Path(benchmarks.cases.__file__).parent.glob("*.py"):
        for node in ast.parse(file.read_text(encoding="utf-8")).body:
            decorators = map(ast.unparse, getattr(node, "decorator_list", []))
            if any(decorator.startswith("case(") for decorator in decorators):
                written.add(node.name)
    assert "coco_size_time" in written
    assert set(CASES) == written

from pathlib import Path

import pytest

from shardline.core.parallel.resources import cpu_has_bfloat16


@pytest.mark.parametrize(
    ("limit", "expected"),
    [("", True), ("ALL", True), ("AVX512_CORE_BF16", True), ("AVX2", False), ("avx512_core", False)],
)
def test_bfloat16_is_used_only_where_onednn_may(monkeypatch, limit, expected):
    monkeypatch.setattr(Path, "read_text", lambda path: "flags : avx2 avx512_bf16")
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", limit)
    assert cpu_has_bfloat16() == expected

import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardline.core.data.spool import MOST_BYTES_IN_MEMORY, Spool
from shardline.core.text.large_json import load_in_pieces

PLAIN = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5)
VALUES = st.recursive(PLAIN, lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=3), inner), max_leaves=8)
DOCUMENTS = st.dictionaries(st.text(max_size=3), VALUES | st.lists(VALUES, max_size=4), max_size=4) | VALUES


def loaded(pieces):
    document = load_in_pieces(pieces, dict)
    if not isinstance(document, dict):
        return document
    return {key: list(value) if isinstance(value, Spool) else value for key, value in document.items()}


@given(DOCUMENTS, st.integers(1, 9), st.sampled_from([None, 1]))
def test_any_cut_into_pieces_gives_the_document(document, length, indent):
    text = json.dumps(document, indent=indent)
    assert loaded(text[start : start + length] for start in range(0, len(text), length)) == document


def test_a_number_is_read_whole_wherever_it_is_cut():
    text = '{"sizes": [12.5e-10, -3], "count": 1E+2}'
    for cut in range(len(text)):
        assert loaded([text[:cut], text[cut:]]) == json.loads(text)


def test_damage_at_any_place_is_reported_where_json_reports_it():
    text = ' {"images": [{"id": 1}, 2], "year": 20}\n'
    for place in range(len(text) - 1):
        for damaged in (text[:place], f"{text[:place]}?{text[place + 1 :]}", text + text[place:]):
            try:
                expected = json.loads(damaged, strict=False)
            except json.JSONDecodeError as error:
                with pytest.raises(json.JSONDecodeError) as raised:
                    loaded([damaged])
                assert str(raised.value) == str(error)
            else:
                assert loaded([damaged]) == expected


def test_neither_the_text_nor_its_lists_stay_in_memory():
    entry = json.dumps("x" * 10_000)
    count = 10 * MOST_BYTES_IN_MEMORY // len(entry)
    pieces = ['{"images": [0', *[f", {entry}"] * count, "]}"]
    tracemalloc.start()
    try:
        document = load_in_pieces(pieces, dict)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(document["images"]) == count + 1
    assert peak < 3 * MOST_BYTES_IN_MEMORY

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardline.core.data.label_map import format_label_map, parse_label_map
from shardline.core.errors import InputError


@given(st.lists(st.text(min_size=1).map(str.strip).filter(bool), min_size=1, unique=True))
def test_any_names_read_back(names):
    labels = {3 * position: name for position, name in enumerate(names)}
    items = parse_label_map(format_label_map(labels), "map")
    assert {item.id: item.name for item in items} == labels


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no items"),
        ("item { id: 1 name: 'cat'", "not a readable label map"),
        ("item { id: 1 name: ‘cat’ }", "curly quotes"),
        ("item { id: 1 name: 'cat' id: 2 name: 'dog' }", "item 1 has a second id"),
        ("item { id: one name: 'cat' }", "item 1 has no id that is a whole number"),
        ("item { name: 'cat' }", "item 1 has no id"),
        ("item { id: 1 name: 'cat' } item { id: 2 name: 'cat' }", "both id 1 and id 2"),
        ("item { id: 1 name: 'cat' } item { id: 1 name: 'dog' }", "share id 1"),
        ("item { id: 1 name: 'cat' } itme { id: 2 name: 'dog' }", "itme"),
    ],
)
def test_faults_name_the_file_and_the_cause(text, cause):
    with pytest.raises(InputError, match=f"^map: .*{cause}"):
        parse_label_map(text, "map")


def test_the_styles_of_public_label_maps(real_data):
    sizes = {path.name: len(parse_label_map(path.read_text(), "map")) for path in real_data.glob("odapi/*.pbtxt")}
    assert sorted(sizes.values()) == [1, 2, 37, 80, 91]

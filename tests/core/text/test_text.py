import pytest

from shardline.core.text.decoding import decode
from shardline.core.text.display import printable


@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        *[("cão", name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252", "mac_roman")],
        ("Größe", "cp1252"),
        ("é", "cp1252"),
        ("собака", "cp1251"),
        ("安全帽", "gbk"),
        ("りんご", "cp932"),
    ],
)
def test_labels_survive_their_encoding(word, encoding):
    assert decode(f"<name>{word}</name>\r\n".encode(encoding)).text == f"<name>{word}</name>\n"


def test_a_declared_encoding_is_used_and_a_guess_is_reported():
    assert decode("żółw".encode("cp1250"), named="windows-1250") == ("żółw", "")
    assert decode("cão".encode("cp1252"), named="no-such").guessed == "cp1252"


def test_printable_escapes_only_what_a_terminal_would_obey():
    assert printable("cão\x1b[2J\n\u202e猫") == "cão\\x1b[2J\\n\\u202e猫"

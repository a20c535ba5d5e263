import unicodedata

import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from PIL import features

from shardline.core.data.instances import Instances
from shardline.inference import fonts
from shardline.inference.drawing import draw_answers


@pytest.fixture(autouse=True)
def system_fonts(monkeypatch):
    """The machine has no fonts but those that a test adds."""
    files = []
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: files)
    for cached in (fonts.runs_of, fonts._font_files):
        cached.cache_clear()
    yield files
    for cached in (fonts.runs_of, fonts._font_files):
        cached.cache_clear()


def drawn(label):
    return draw_answers(np.zeros((200, 800, 3), np.uint8), Instances(np.array([7]), scores=np.array([0.9])), [label])


def font_of_blocks(path, character):
    """It has one character, which is a filled square."""
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    for corner in ((0, 900), (900, 900), (900, 0)):
        pen.lineTo(corner)
    pen.closePath()
    font = FontBuilder(1000)
    font.setupGlyphOrder([".notdef", "block"])
    font.setupCharacterMap({ord(character): "block"})
    font.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "block": pen.glyph()})
    font.setupHorizontalMetrics({".notdef": (1000, 0), "block": (1000, 0)})
    font.setupHorizontalHeader(ascent=900, descent=-100)
    font.save(path)
    return str(path)


@pytest.mark.parametrize(("one", "other"), [("pâté", "pöté"), ("żółw", "žółw"), ("кот", "кит"), ("γάτα", "γατά")])
def test_accents_greek_and_cyrillic_need_no_system_font(one, other, caplog):
    assert drawn(one) != drawn(other)
    assert drawn(unicodedata.normalize("NFD", one)) == drawn(one)
    assert not caplog.messages


def test_a_name_that_no_font_has_is_drawn_as_its_id_and_mentioned_once(caplog):
    assert drawn("猫") == drawn("猫") == drawn("#7")
    [warning] = caplog.messages
    assert "'猫'" in warning
    assert "#7" in warning


def test_a_system_font_draws_its_script_even_if_it_has_no_digits(system_fonts, tmp_path, caplog):
    (tmp_path / "damaged.ttf").write_text("no font")
    system_fonts += [str(tmp_path / "damaged.ttf"), font_of_blocks(tmp_path / "only-a-cat.ttf", "猫")]
    is_white = np.asarray(drawn("猫 2")).min(axis=2) == 255
    assert np.lib.stride_tricks.sliding_window_view(is_white, (12, 12)).all(axis=(2, 3)).any()
    assert drawn("猫 2") != drawn("猫 3")
    assert not caplog.messages


def test_hebrew_is_not_drawn_backwards_where_pillow_cannot_lay_it_out(monkeypatch, caplog):
    monkeypatch.setattr(features, "check", lambda feature: False)
    assert drawn("חתול") == drawn("#7")
    assert "FriBiDi" in caplog.text

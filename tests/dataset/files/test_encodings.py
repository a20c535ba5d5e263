import struct
import zipfile
import zlib

import pytest
from labelled_data import Sample, put, voc_xml

from shardline.core.errors import InputError
from shardline.core.settings.data import DataSettings
from shardline.core.settings.loading import load_settings
from shardline.dataset.annotations import Findings
from shardline.dataset.files.data_files import DataFiles


class InCodePage(zipfile.ZipInfo):
    """A member as Windows packs it."""

    def _encodeFilenameFlags(self):
        return self.comment, 0


def names_in_zip(path, names, code_page, unicode_field=False, **settings):
    with zipfile.ZipFile(path, "w") as archive:
        for name in names:
            member = InCodePage(name)
            member.comment = name.encode(code_page)
            if unicode_field:
                field = struct.pack("<BI", 1, zlib.crc32(member.comment)) + name.encode()
                member.extra = struct.pack("<HH", 0x7075, len(field)) + field
            archive.writestr(member, b"")
    files = DataFiles(str(path), DataSettings(**settings))
    findings = Findings()
    files.note_guessed_names(findings)
    return list(files.sizes), bool(findings.all)


@pytest.mark.parametrize(
    ("classes", "encoding"),
    [
        ("小猫 小狗", "gbk"),
        ("猫 狗", "gbk"),
        ("安全帽 反光衣 人", "gbk"),
        ("りんご 表 バナナ", "cp932"),
        ("кошка собака", "cp866"),
        ("cão pássaro", "cp850"),
        ("Käfer Vögel café", "cp437"),
        ("é кот 猫", "utf-8"),
    ],
)
def test_names_in_a_zip_are_decoded_together(tmp_path, classes, encoding):
    names = [f"{label}/1.jpg" for label in classes.split()]
    assert names_in_zip(tmp_path / "data.zip", names, encoding) == (names, encoding != "utf-8")


def test_a_zip_that_declares_its_names_is_believed(tmp_path):
    names = ["żółw/1.jpg"]
    assert names_in_zip(tmp_path / "data.zip", names, "cp852", unicode_field=True) == (names, False)


@pytest.mark.parametrize(
    "files",
    [
        [("猫", "gbk", "GB2312")],
        [("猫", "gbk", ""), ("狗", "gbk", "")],
        [("猫", "gbk", "utf-8"), ("小狗", "gbk", "utf-8")],
        [("猫", "utf-8", "gbk"), ("cão", "utf-8", "ISO-8859-1"), ("狗", "gbk", "gbk")],
        [("è", "utf-8", ""), ("é", "cp1252", "")],
        [("Ж", "utf-8", ""), ("Ñ", "utf-8", "")],
        *(
            [(label, encoding, "") for label in labels.split()]
            for encoding, labels in [
                ("cp1252", "maçã limão pêssego"),
                ("cp1252", "Fußgänger Straßenbahn"),
                ("cp1251", "каска жилет человек"),
                ("cp932", "Tシャツ 帽子 靴 ズボン"),
                ("cp932", "良品 不良品"),
                ("gbk", "划痕 裂纹 LED灯"),
                ("gbk", "苹果 香蕉 橙子"),
            ]
        ),
        [("собака", "cp1251", ""), ("я", "cp1251", "")],
    ],
    ids=str,
)
def test_an_encoding_is_decided_from_declarations_and_from_all_files(tmp_path, files):
    texts = []
    for number, (label, encoding, declared) in enumerate(files):
        declaration = f'<?xml version="1.0" encoding="{declared}"?>' if declared else ""
        texts.append(declaration + voc_xml(Sample(str(number), 0, [(label, 1, 1, 9, 9)])))
        put(tmp_path / f"{number}.xml", texts[-1].encode(encoding))
    data = DataFiles(str(tmp_path), DataSettings())
    assert [data.text(name, Findings()) for name in data.ending_in(".xml")] == texts


def test_a_guess_is_shown_with_its_words_and_the_setting_overrides_it(tmp_path):
    put(tmp_path / "classes.txt", "cat\nkočka\n".encode("cp1250"))
    put(tmp_path / "more.txt", "kočka".encode())
    findings = Findings()
    assert DataFiles(str(tmp_path), DataSettings()).text("classes.txt", findings) == "cat\nkoèka\n"
    [finding] = findings.all
    assert "cp1252: koèka. If that is wrong, set data.encoding" in finding.message

    files = DataFiles(str(tmp_path), DataSettings(encoding="Windows-1250"))
    assert files.text("classes.txt", findings) == files.head("classes.txt") == "cat\nkočka\n"
    assert files.text("more.txt", findings) == "kočka"
    assert findings.all == [finding]


def test_the_setting_holds_for_the_names_in_a_zip(tmp_path):
    names = ["고양이/1.jpg", "강아지/1.jpg"]
    assert names_in_zip(tmp_path / "data.zip", names, "cp949", encoding="euc-kr") == (names, False)


@pytest.mark.parametrize("name", ["klingon", "base64"])
def test_an_unknown_encoding_is_refused(name):
    with pytest.raises(InputError, match=r"data\.encoding: .*should name an encoding"):
        load_settings(overrides={"data.encoding": name})

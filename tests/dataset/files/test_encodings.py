import struct
import zipfile
import zlib

import pytest
from labelled_data import Sample, put, voc_xml

from shardline.core.settings.data import DataSettings
from shardline.dataset.annotations import Findings
from shardline.dataset.files.data_files import DataFiles


class InCodePage(zipfile.ZipInfo):
    """A member as Windows packs it."""

    def _encodeFilenameFlags(self):
        return self.comment, 0


def names_in_zip(path, names, encoding, unicode_field=False):
    with zipfile.ZipFile(path, "w") as archive:
        for name in names:
            member = InCodePage(name)
            member.comment = name.encode(encoding)
            if unicode_field:
                field = struct.pack("<BI", 1, zlib.crc32(member.comment)) + name.encode()
                member.extra = struct.pack("<HH", 0x7075, len(field)) + field
            archive.writestr(member, b"")
    files = DataFiles(str(path), DataSettings())
    findings = Findings()
    files.note_guessed_names(findings)
    return list(files.sizes), bool(findings.all)


@pytest.mark.parametrize(
    ("classes", "encoding"),
    [
        ("小猫 小狗", "gbk"),
        ("猫 狗", "gbk"),
        ("小猫 dog", "gbk"),
        ("安全帽 反光衣 人", "gbk"),
        ("りんご 表 バナナ", "cp932"),
        ("고양이 강아지", "cp949"),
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
        [("小猫", "gbk", "")],
        [("猫", "gbk", ""), ("鱼", "gbk", "gbk")],
        [("猫", "utf-8", "gbk"), ("cão", "utf-8", "ISO-8859-1"), ("狗", "gbk", "gbk")],
        [("è", "utf-8", ""), ("é", "cp1252", "")],
        [("Ж", "utf-8", ""), ("Ñ", "utf-8", "")],
        [("żółw", "utf-8", ""), ("żółw", "cp1250", "")],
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

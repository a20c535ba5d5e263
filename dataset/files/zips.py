"""List a zip, and refuse one that is damaged or unsafe to read."""

import codecs
import posixpath
import struct
import zlib
from zipfile import ZipInfo

from shardline.core import storage
from shardline.core.data.sources import READ_ERRORS, open_zip
from shardline.core.errors import bad_input
from shardline.core.text.decoding import DOS_CODE_PAGES, Decoded, decode, guess_encoding
from shardline.core.text.display import quoted
from shardline.dataset import limits

_ENCRYPTED_FLAG = 0x1
_UTF8_FLAG = 0x800
_FIELD_HEADER = struct.Struct("<HH")  # the kind and length of an extra field
_UNICODE_PATH_FIELD = 0x7075  # where WinRAR and Info-ZIP repeat a name in UTF-8


def list_zip(location: str, encoding: str) -> tuple[dict[str, ZipInfo], Decoded]:
    """The members by their names once unpacked, and the names whose encoding had to be guessed, one to a line."""
    try:
        members = [member for member in open_zip(location).infolist() if not member.filename.endswith("/")]
    except READ_ERRORS as error:
        raise bad_input(location, f"the zip is cut off or damaged ({error})", "Download or pack it again.") from None
    _refuse_if_too_large(location, members)
    names, guessed = _member_names(members, encoding)
    by_name = {}
    for name, member in zip(map(posixpath.normpath, names), members, strict=True):
        if member.flag_bits & _ENCRYPTED_FLAG:
            raise bad_input(location, "the zip has a password", "Unpack it and give the folder.")
        if name.startswith(("/", "../")):
            raise bad_input(location, f"the path {quoted(name)} leads out of the zip", "Pack the folder again.")
        by_name[name] = member
    return by_name, guessed


def _refuse_if_too_large(location: str, members: list[ZipInfo]) -> None:
    unpacked = sum(member.file_size for member in members)
    allowed = max(limits.MAX_IMAGE_BYTES, limits.MAX_UNPACK_RATIO * storage.size(location))
    if unpacked > min(allowed, limits.MAX_UNPACKED_BYTES):
        cause = f"the zip unpacks to {unpacked // limits.MB:,} MB, which is past the limit for its size"
        raise bad_input(location, cause, "If you trust it, unpack it and give the folder.")


def _member_names(members: list[ZipInfo], encoding: str) -> tuple[list[str], Decoded]:
    """Many packers write UTF-8 without the flag that says so, and Windows writes its own code page."""
    stored = [_stored_name(member) for member in members]
    shared = guess_encoding(stored, DOS_CODE_PAGES)
    decoded = [decode(name, encoding, lambda: shared) for name in stored]
    guessed = "\n".join(name.text for name in decoded if name.guessed)
    return [name.text.replace("\\", "/") for name in decoded], Decoded(guessed, shared if guessed else "")


def _stored_name(member: ZipInfo) -> bytes:
    """A name that the zip declares to be UTF-8 gets a byte order mark, which leaves no doubt."""
    if member.flag_bits & _UTF8_FLAG:
        return codecs.BOM_UTF8 + member.filename.encode()
    name = member.orig_filename.encode("cp437")  # which is how zipfile decoded it
    extra = member.extra
    while len(extra) >= _FIELD_HEADER.size:
        kind, length = _FIELD_HEADER.unpack_from(extra)
        field = extra[_FIELD_HEADER.size :][:length]
        version_and_checksum = struct.pack("<BI", 1, zlib.crc32(name))
        if kind == _UNICODE_PATH_FIELD and field.startswith(version_and_checksum):
            return codecs.BOM_UTF8 + field.removeprefix(version_and_checksum)
        extra = extra[_FIELD_HEADER.size + length :]
    return name

"""List a zip, and refuse one that is damaged or unsafe to read."""

import posixpath
from zipfile import ZipInfo

from shardline.core import storage
from shardline.core.data.sources import READ_ERRORS, open_zip
from shardline.core.errors import bad_input
from shardline.core.text.display import quoted
from shardline.dataset import limits

_ENCRYPTED_FLAG = 0x1
_UTF8_FLAG = 0x800


def list_zip(location: str) -> dict[str, ZipInfo]:
    """The files in a zip, under the names that they would have once unpacked."""
    try:
        members = [member for member in open_zip(location).infolist() if not member.is_dir()]
    except READ_ERRORS as error:
        raise bad_input(location, f"the zip is cut off or damaged ({error})", "Download or pack it again.") from None
    _refuse_if_too_large(location, members)
    by_name = {}
    for member in members:
        name = posixpath.normpath(_member_name(member))
        if member.flag_bits & _ENCRYPTED_FLAG:
            raise bad_input(location, "the zip has a password", "Unpack it and give the folder.")
        if name.startswith(("/", "../")):
            raise bad_input(location, f"the path {quoted(name)} leads out of the zip", "Pack the folder again.")
        by_name[name] = member
    return by_name


def _refuse_if_too_large(location: str, members: list[ZipInfo]) -> None:
    unpacked = sum(member.file_size for member in members)
    allowed = max(limits.MAX_IMAGE_BYTES, limits.MAX_UNPACK_RATIO * storage.size(location))
    if unpacked > min(allowed, limits.MAX_UNPACKED_BYTES):
        cause = f"the zip unpacks to {unpacked // limits.MB:,} MB, which is past the limit for its size"
        raise bad_input(location, cause, "If you trust it, unpack it and give the folder.")


def _member_name(member: ZipInfo) -> str:
    """Many packers write UTF-8 names without the flag that says so, and some write backslashes."""
    name = member.filename
    if not member.flag_bits & _UTF8_FLAG:
        try:
            name = name.encode("cp437").decode("utf-8")
        except UnicodeError:
            name = member.filename
    return name.replace("\\", "/")

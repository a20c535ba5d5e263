"""Tell from a file's structure whether it is cut off. FFmpeg mostly takes the end of the file for the video's end."""

import io
import re
from collections.abc import Callable
from typing import IO

_TAIL_BYTES = 70_000  # more than the longest MPEG packet or Ogg page


def is_cut_off(file: IO[bytes], demuxer: str) -> bool:
    """`demuxer` is FFmpeg's name for the container. A recording that stops between two frames cannot be told."""
    size = file.seek(0, io.SEEK_END)
    if stated_end := _STATED_ENDS.get(demuxer):
        return stated_end(file) > size
    if ends_midway := _ENDS_MIDWAY.get(demuxer):
        return ends_midway(_read(file, max(0, size - _TAIL_BYTES), _TAIL_BYTES))
    return False


def _read(file: IO[bytes], start: int, count: int) -> bytes:
    file.seek(start)
    return file.read(count)


def _asf_end(file: IO[bytes]) -> int:
    """The header object and the data object each state their size, after a GUID."""
    header = int.from_bytes(_read(file, 16, 8), "little")
    return header + int.from_bytes(_read(file, header + 16, 8), "little")


def _avi_end(file: IO[bytes]) -> int:
    """A RIFF chunk for each gigabyte. A live recording leaves the size at its greatest value."""
    end = 0
    while (chunk := _read(file, end, 8)).startswith(b"RIFF") and chunk[4:] != b"\xff" * 4:
        end += 8 + int.from_bytes(chunk[4:], "little")
    return end


def _matroska_end(file: IO[bytes]) -> int:
    """The segment's size. Its leading zeros say how many bytes it has, and all ones stand for a live recording."""
    before, segment, after = _read(file, 0, 256).partition(b"\x18\x53\x80\x67")
    if not after:
        return 0
    length = 9 - after[0].bit_length()
    unknown = (1 << 7 * length) - 1
    size = int.from_bytes(after[:length]) & unknown
    return 0 if size == unknown else len(before + segment) + length + size


def _transport_stream_ends_midway(tail: bytes) -> bool:
    """Its packets have one size, and each begins with the byte "G". Blu-ray's have four more bytes before that."""
    for size, whole in ((188, 188), (192, 188), (204, 204)):
        distances = [back for back in range(1, size + 1) if tail[-back : -back - 4 * size : -size] == b"GGGG"]
        if distances:
            return whole not in distances
    return False


def _program_stream_ends_midway(tail: bytes) -> bool:
    """Each packet states its length, after its start code."""
    packets = list(re.finditer(rb"\x00\x00\x01[\xbb-\xff](..)", tail, re.DOTALL))
    return bool(packets) and packets[-1].end() + int.from_bytes(packets[-1][1]) > len(tail)


def _ogg_ends_midway(tail: bytes) -> bool:
    """A page's 27-byte header ends with the number of its segments. Their lengths follow, and then they do."""
    page = tail[tail.rfind(b"OggS\x00") :]
    return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])


def _jpeg_ends_midway(tail: bytes) -> bool:
    return not tail.rstrip(b"\x00\r\n").endswith(b"\xff\xd9")


_STATED_ENDS: dict[str, Callable[[IO[bytes]], int]] = {"asf": _asf_end, "avi": _avi_end, "matroska": _matroska_end}
_ENDS_MIDWAY: dict[str, Callable[[bytes], bool]] = {
    "mpegts": _transport_stream_ends_midway,
    "mpeg": _program_stream_ends_midway,
    "ogg": _ogg_ends_midway,
    "mjpeg": _jpeg_ends_midway,
    "jpeg_pipe": _jpeg_ends_midway,
}

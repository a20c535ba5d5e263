"""HEIC and AVIF: two codecs in the HEIF container. Each decoder picks the primary image and brings it to 8 bits."""

import importlib
import importlib.util
import io
import struct
from functools import cache

from PIL import Image

# One binding in two builds. Shardline depends on pi-heif, whose wheel is LGPL. pillow-heif's has a newer libheif, but
# also a GPL encoder, so it is used only where the user has installed it.
HEIC_PACKAGES = ("pillow_heif", "pi_heif")

_AVIF_BRANDS = {b"avif", b"avis"}
_HEIC_BRANDS = {b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx"}
_LONGEST_BRAND_LIST = 256  # bytes
_COLOUR_BOX = b"colrnclx"


def parse_heif_header(encoded: bytes) -> Image.Image | None:
    """The image, with only its header read. None if it is neither HEIC nor AVIF."""
    brands = _brands(encoded)
    if brands & _AVIF_BRANDS:
        from PIL.AvifImagePlugin import AvifImageFile

        image = AvifImageFile(io.BytesIO(encoded))  # it reports the rotation boxes as an EXIF orientation
        image.info["nclx_profile"] = _colour_codes(encoded)
        return image
    if brands & _HEIC_BRANDS:
        return _heic_parser()(io.BytesIO(encoded))  # it applies the rotation boxes, and resets the EXIF orientation
    return None


@cache
def _heic_parser() -> type:
    """The class is used directly: registering it would change what the host program's `Image.open` accepts."""
    package = next((name for name in HEIC_PACKAGES if importlib.util.find_spec(name)), HEIC_PACKAGES[-1])
    parser: type = importlib.import_module(package).HeifImageFile
    return parser


def _brands(encoded: bytes) -> set[bytes]:
    """The four-letter codes in the file's first box, which say what it holds."""
    if encoded[4:8] != b"ftyp":
        return set()
    end = min(int.from_bytes(encoded[:4]), _LONGEST_BRAND_LIST)
    return {encoded[start : start + 4] for start in range(8, end, 4)}


def _colour_codes(encoded: bytes) -> dict[str, int]:
    """What the HEIC decoder reports and Pillow does not. Writers describe the primary image first."""
    start = encoded.find(_COLOUR_BOX)
    if start < 0:
        return {}
    primaries, transfer = struct.unpack_from(">HH", encoded, start + len(_COLOUR_BOX))
    return {"color_primaries": primaries, "transfer_characteristics": transfer}

"""HEIC and AVIF: two codecs in the HEIF container. Each decoder picks the primary image and brings it to 8 bits."""

import io
import struct

from PIL import Image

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
        # Used directly: registering it would change what the host program's `Image.open` accepts.
        from pillow_heif import HeifImageFile

        return HeifImageFile(io.BytesIO(encoded))  # it applies the rotation boxes, and resets the EXIF orientation
    return None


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

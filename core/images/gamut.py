"""Bring the wide-gamut and HDR colours of HEIC and AVIF images to sRGB.

A file names its colours by an ICC profile, or by the code points of ITU-T H.273.
"""

import io
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from PIL import Image, ImageCms, ImageFilter

BT_2020 = 9
DISPLAY_P3 = 12
PQ = 16
HLG = 18

_TO_SRGB_PRIMARIES = {  # for linear light
    BT_2020: [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],
    DISPLAY_P3: [[1.2249, -0.2249, 0.0], [-0.0421, 1.0421, 0.0], [-0.0196, -0.0786, 1.0983]],
}
_PAPER_WHITE_NITS = 203  # by ITU-R BT.2408
_KNEE = 0.75  # of paper white: HDR light above it is squeezed into the rest of the range
_TABLE_SIDE = 52  # a point for every fifth level


def to_srgb(rgb: Image.Image, info: Mapping[Any, Any]) -> Image.Image:
    """`info` is the metadata of the image that `rgb` came from."""
    if profile := info.get("icc_profile"):
        try:
            converted = ImageCms.profileToProfile(rgb, io.BytesIO(profile), ImageCms.createProfile("sRGB"))
        except ImageCms.PyCMSError:  # it is damaged, or for grey; viewers ignore it too
            return rgb
        return converted or rgb
    codes = info.get("nclx_profile") or {}
    primaries = codes.get("color_primaries")
    transfer = codes.get("transfer_characteristics")
    if primaries in _TO_SRGB_PRIMARIES or transfer in (PQ, HLG):
        return rgb.filter(_colour_table(primaries, transfer))
    return rgb


@cache
def _colour_table(primaries: int, transfer: int) -> ImageFilter.Color3DLUT:
    levels = np.linspace(0, 1, _TABLE_SIDE)
    blue, green, red = np.meshgrid(levels, levels, levels, indexing="ij")  # red changes fastest, as Pillow wants
    light = _linear_light(np.stack([red, green, blue], axis=-1), transfer)
    light = light @ np.transpose(_TO_SRGB_PRIMARIES.get(primaries, np.eye(3)))
    if transfer in (PQ, HLG):
        excess = (light - _KNEE).clip(min=0)
        room = 1 - _KNEE
        light = light.clip(max=_KNEE) + room * excess / (excess + room)
    light = light.clip(0, 1)
    signal = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return ImageFilter.Color3DLUT(_TABLE_SIDE, signal.astype(np.float32))


def _linear_light(signal: np.ndarray, transfer: int) -> np.ndarray:
    """In multiples of paper white. The HDR curves are those of ITU-R BT.2100; any other is taken for sRGB's."""
    if transfer == PQ:
        power = signal ** (1 / 78.84375)
        nits = 10_000 * ((power - 0.8359375).clip(min=0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)
        return nits / _PAPER_WHITE_NITS
    if transfer == HLG:
        scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        luminance = scene @ [0.2627, 0.6780, 0.0593]
        nits = 1000 * luminance[..., np.newaxis] ** 0.2 * scene
        return nits / _PAPER_WHITE_NITS
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)

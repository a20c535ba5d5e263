import struct

import numpy as np
import pytest
from labelled_data import encoded, exif, sample_image
from odd_images import heic
from PIL import Image, ImageCms

from shardline.core.images import UnreadableImage, decode_upright
from shardline.core.images.gamut import BT_2020, DISPLAY_P3, HLG, PQ

PHOTO = sample_image(0, (96, 64))
TURNED = PHOTO.transpose(Image.Transpose.ROTATE_90)
MIRRORED = PHOTO.transpose(Image.Transpose.TRANSPOSE)
SRGB_CURVE = 13
# sRGB's (200, 60, 40) in Display P3, and the matrix of Apple's profile for that.
RED = (200, 60, 40)
RED_IN_P3 = (185, 71, 51)
P3_COLORANTS = {b"rXYZ": (0.5151, 0.2412, -0.001), b"gXYZ": (0.292, 0.6922, 0.0419), b"bXYZ": (0.1571, 0.0666, 0.7841)}


def avif(image, **options):
    return encoded(image, "AVIF", quality=95, subsampling="4:4:4", speed=10, **options)


def error(content, expected):
    image = decode_upright(content)
    assert (image.mode, image.size) == ("RGB", expected.size)
    return np.abs(np.asarray(image, int) - np.asarray(expected.convert("RGB"))).mean()


@pytest.mark.parametrize("write", [heic, avif])
@pytest.mark.parametrize(("stored", "orientation", "box"), [(TURNED, 6, b"irot"), (MIRRORED, 5, b"imir")])
def test_rotation_boxes_are_applied_once(write, stored, orientation, box):
    content = write(stored, exif=exif(orientation).tobytes())
    assert box in content
    assert error(content, PHOTO) < 3


@pytest.mark.parametrize("image", [PHOTO, PHOTO.convert("L")], ids=["colour", "grey"])
def test_ten_bits_become_eight(image):
    assert error(heic(image, bits=10), image) < 3


@pytest.mark.parametrize("bits", [8, 10])
def test_a_grid_of_tiles_is_joined_cropped_and_turned(bits):
    upright = sample_image(0, (150, 200))
    content = heic(upright.transpose(Image.Transpose.ROTATE_90), bits, tile_size=64, exif=exif(6).tobytes())
    assert b"grid" in content
    assert error(content, upright) < 3


def test_the_primary_image_is_read_among_thumbnails_and_others():
    depth_map = Image.linear_gradient("L").resize((80, 72))
    content = heic(PHOTO, others=[depth_map], thumbnails=[32])
    assert b"thmb" in content
    assert error(content, PHOTO) < 3


@pytest.mark.parametrize("write", [heic, avif])
def test_transparent_areas_are_white(write):
    image = Image.new("RGBA", (64, 64))
    image.paste((*RED, 255), (0, 0, 32, 64))
    expected = Image.new("RGB", (64, 64), "white")
    expected.paste(RED, (0, 0, 32, 64))
    assert error(write(image), expected) < 3


def display_p3_profile():
    """sRGB's profile with other primaries."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    for tag, colorant in P3_COLORANTS.items():
        (offset,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, offset + 8, *(round(value * 65536) for value in colorant))
    return bytes(profile)


@pytest.mark.parametrize("write", [heic, avif])
def test_an_icc_profile_is_followed_unless_it_is_damaged(write):
    stored = Image.new("RGB", (64, 64), RED_IN_P3)
    assert error(write(stored, icc_profile=display_p3_profile()), Image.new("RGB", (64, 64), RED)) < 2
    assert error(write(stored, icc_profile=b"no profile"), stored) < 2


@pytest.mark.parametrize("write", [heic, avif])
@pytest.mark.parametrize(
    ("primaries", "transfer", "stored", "shown"),
    [
        (DISPLAY_P3, SRGB_CURVE, RED_IN_P3, RED),
        # ITU-R BT.2408 puts a grey card at 38% of both HDR signals, and 26 nits are 100 in sRGB.
        (BT_2020, PQ, (97, 97, 97), (100, 100, 100)),
        (BT_2020, HLG, (97, 97, 97), (100, 100, 100)),
    ],
)
def test_colour_codes_are_followed(write, primaries, transfer, stored, shown):
    content = bytearray(write(Image.new("RGB", (64, 64), stored)))
    struct.pack_into(">HH", content, content.index(b"colrnclx") + 8, primaries, transfer)
    assert error(bytes(content), Image.new("RGB", (64, 64), shown)) < 2


@pytest.mark.parametrize("write", [heic, avif])
@pytest.mark.parametrize("kept", [40, -200])
def test_a_cut_off_file_is_refused(write, kept):
    with pytest.raises(UnreadableImage, match="cut off or damaged"):
        decode_upright(write(PHOTO)[:kept])

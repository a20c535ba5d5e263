"""What the cache of image checks keeps: only what follows from a file's content."""

import subprocess
import sys

import pytest
from labelled_data import encoded, put, sample_image
from PIL import Image

from shardline.core.data.sources import Source
from shardline.core.progress import Progress
from shardline.dataset.checks import inspection
from shardline.dataset.checks.inspection import ImageFacts, damaged_packs, inspect_images

WITH_LITTLE_MEMORY = """
import resource, sys, psutil
from PIL import Image
from shardline.dataset.checks.inspection import Progress, Source, inspect_images
Image.init()
small, cache, *large = sys.argv[1:]
inspect_images([Source(small)], Progress(), None, {})
limit = psutil.Process().memory_info().vms + 40_000_000
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
for file in large:
    print(inspect_images([Source(file)], Progress(), cache, {})[0].fault)
"""


def inspect(files, cache):
    return list(inspect_images([Source(str(file)) for file in files], Progress(), str(cache), {}))


def cached_faults(cache):
    return [facts.fault for pack in cache.iterdir() for facts in inspection._read_lines(str(pack))]


def test_an_image_that_did_not_fit_in_memory_is_checked_again(tmp_path):
    """libjpeg reports its own lack of memory as a broken stream."""
    small = put(tmp_path / "small.jpg", encoded(sample_image(0)))
    large = Image.new("RGB", (6000, 6000))
    png = put(tmp_path / "large.png", encoded(large.convert("1").convert("P"), "PNG", transparency=1))
    jpeg = put(tmp_path / "large.jpg", encoded(large, progressive=True, subsampling=0))
    command = [sys.executable, "-c", WITH_LITTLE_MEMORY, small, tmp_path / "cache", png, jpeg]
    png_fault, jpeg_fault = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert png_fault == "there was not enough memory to decode it"
    assert jpeg_fault
    assert [(facts.fault, facts.width) for facts in inspect([png, jpeg], tmp_path / "cache")] == [("", 6000)] * 2


def test_faults_of_the_file_are_kept_and_a_failed_read_is_not(tmp_path):
    cut_off = put(tmp_path / "cut.jpg", encoded(sample_image(0))[:700])
    text = put(tmp_path / "text.jpg", b"no image")
    first, second, third = inspect([cut_off, text, tmp_path / "gone.jpg"], tmp_path / "cache")
    assert "cannot be read" in third.fault
    assert cached_faults(tmp_path / "cache") == [first.fault, second.fault]


def test_a_lack_of_memory_that_an_earlier_release_kept_is_forgotten(tmp_path):
    file = put(tmp_path / "image.jpg", encoded(sample_image(0)))
    [sound] = inspect([file], tmp_path / "cache")
    [pack] = (tmp_path / "cache").iterdir()
    pack.unlink()
    pack.with_suffix("").write_bytes(inspection._line(ImageFacts(sound.md5, "it is cut off or damaged ()")))
    assert inspect([file], tmp_path / "cache") == [sound]


@pytest.mark.parametrize("kept_bytes", [0, 50, -50, -4])
def test_a_damaged_pack_is_found_and_replaced(tmp_path, kept_bytes):
    files = [put(tmp_path / f"{seed}.jpg", encoded(sample_image(seed))) for seed in range(3)]
    sound = inspect(files, tmp_path / "cache")
    [pack] = (tmp_path / "cache").iterdir()
    pack.write_bytes(pack.read_bytes()[:kept_bytes])
    assert damaged_packs(str(tmp_path / "cache")) == [str(pack)]
    assert inspect(files, tmp_path / "cache") == sound
    assert cached_faults(tmp_path / "cache") == [""] * 3

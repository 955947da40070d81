import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from siamedge.runtime.video import read_frames, read_image

NOISE = np.random.default_rng(0).integers(0, 256, (33, 47, 3), np.uint8)


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(NOISE).save(path := tmp_path / f"a{suffix}", exif=exif)
    with Image.open(path) as image:
        np.testing.assert_allclose(read_image(path)[..., ::-1], ImageOps.exif_transpose(image), atol=4)


@pytest.mark.parametrize("side", [12_000, 30_000])
def test_a_huge_image_is_refused_by_its_header(tmp_path, side):
    png = bytearray(cv2.imencode(".png", NOISE)[1])
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "1.png").write_bytes(png)
    with pytest.raises(ValueError, match=f"{side}x{side} px; the limits"):
        next(read_frames(tmp_path))


def test_a_jpeg_may_have_a_trailer_but_not_be_cut_short(tmp_path):
    jpeg, path = cv2.imencode(".jpg", NOISE)[1].tobytes(), tmp_path / "a.jpg"
    path.write_bytes(jpeg + b"a maker's notes")
    assert read_image(path).shape == NOISE.shape
    path.write_bytes(jpeg[:-500])
    with pytest.raises(ValueError, match=r"a\.jpg cannot be decoded"):
        read_image(path)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".ppm"])
def test_deep_color_becomes_8_bits_unless_that_would_flatten_it(tmp_path, suffix):
    cv2.imwrite(str(path := tmp_path / f"a{suffix}"), NOISE.astype(np.uint16) << 8)
    np.testing.assert_array_equal(read_image(path), NOISE)
    cv2.imwrite(str(path), NOISE.astype(np.uint16) + 7000)
    np.testing.assert_allclose(read_image(path) - 7000, cv2.cvtColor(NOISE, cv2.COLOR_BGR2GRAY), atol=1)


def test_the_unread_pages_of_a_stack_are_mentioned(tmp_path, caplog):
    page = Image.fromarray(NOISE)
    page.save(tmp_path / "a.tif", save_all=True, append_images=[page])
    assert len(list(read_frames(tmp_path / "a.tif"))) == 1 and "only the first is read" in caplog.text

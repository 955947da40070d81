"""The ROS 2 node's handling of pixels and stamps, which needs no ROS."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from siamedge_ros.images import from_compressed, from_raw
from siamedge_ros.stamps import SteadyTime

B, G, R = 30, 120, 220
Y, U, V = 135, 73, 178  # the same color by BT.601, in the limited range
MOSAICS = {
    name: [{"b": B, "g": G, "r": R}[letter] for letter in name] for name in ("rggb", "bggr", "gbrg", "grbg")
}
# The bytes of an image of 8x8, by row, from each encoding's definition.
ROWS = {
    **{name: [[B, G, R] * 8] * 8 for name in ("bgr8", "8UC3")},
    **{name: [[B, G, R, 255] * 8] * 8 for name in ("bgra8", "8UC4")},
    "rgb8": [[R, G, B] * 8] * 8,
    "rgba8": [[R, G, B, 255] * 8] * 8,
    **{name: [[Y, U, Y, V] * 4] * 8 for name in ("yuv422_yuy2", "yuyv")},
    **{name: [[U, Y, V, Y] * 4] * 8 for name in ("yuv422", "uyvy")},
    "nv12": [[Y] * 8] * 8 + [[U, V] * 4] * 4,
    "nv21": [[Y] * 8] * 8 + [[V, U] * 4] * 4,
    **{f"bayer_{name}8": [cell[:2] * 4, cell[2:] * 4] * 4 for name, cell in MOSAICS.items()},
}


def image(name, rows, dtype="u1", padding=0, **changes):
    lines = [np.array(row, dtype).tobytes() + bytes(padding) for row in rows]
    fields = {"width": 8, "height": 8, "step": len(lines[0]), "data": b"".join(lines), "encoding": name}
    return SimpleNamespace(**{**fields, **changes}, is_bigendian=dtype[0] == ">")


def is_the_color(frame):
    return frame.shape[:2] == (8, 8) and np.abs(frame[..., :3] - np.array([B, G, R])).max() <= 3


@pytest.mark.parametrize("padding", [0, 5])
@pytest.mark.parametrize("encoding", ROWS)
def test_each_encoding_gives_bgr(encoding, padding):
    assert is_the_color(from_raw(image(encoding, ROWS[encoding], padding=padding)))


def test_nv12_may_count_its_color_plane_into_the_step():
    assert is_the_color(from_raw(image("nv12", ROWS["nv12"], step=12)))


@pytest.mark.parametrize(("encoding", "dtype"), [("mono8", "u1"), ("mono16", ">u2"), ("16UC1", "<u2")])
def test_gray_keeps_its_counts(encoding, dtype):
    counts = np.arange(64).reshape(8, 8) + (7000 if dtype != "u1" else 0)
    frame = from_raw(image(encoding, counts, dtype, padding=2))
    assert np.array_equal(frame, counts) and frame.dtype == np.dtype(dtype[-2:])


def test_a_mosaic_of_12_bits_is_not_dark():
    frame = from_raw(image("bayer_rggb16", np.multiply(ROWS["bayer_rggb8"], 16), "<u2"))
    blue, green, red = frame[4, 4]
    assert frame.dtype == np.uint8 and blue < green < red > 200


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"encoding": "32FC1"}, "received '32FC1'"),
        ({"data": b"short"}, "5 bytes"),
        ({"step": 3}, "step of 3"),
        ({"height": 0}, "8x0"),
        ({"width": 7}, "even sides"),
    ],
)
def test_a_bad_image_is_explained(changes, reason):
    with pytest.raises(ValueError, match=reason):
        from_raw(image("yuyv", ROWS["yuyv"], **changes))


def test_compressed_images():
    def decoded(pixels, suffix, format):
        return from_compressed(SimpleNamespace(data=cv2.imencode(suffix, pixels)[1].tobytes(), format=format))

    assert is_the_color(
        decoded(np.full((8, 8, 3), (B, G, R), np.uint8), ".jpg", "rgb8; jpeg compressed bgr8")
    )
    assert is_the_color(decoded(np.uint8(ROWS["bayer_gbrg8"]), ".png", "bayer_gbrg8; png compressed "))
    assert (decoded(np.full((8, 8), 7000, np.uint16), ".png", "16UC1; png compressed ") == 7000).all()
    for data in (b"", b"no picture"):
        with pytest.raises(ValueError, match="h264"):
            from_compressed(SimpleNamespace(data=data, format="h264"))


def test_time_rises_whatever_the_stamps_do():
    time = SteadyTime()
    seconds = [time.at(milliseconds * 10**6) for milliseconds in (0, 0, 100, 300, 50, 150)]
    assert np.diff(seconds) == pytest.approx([1 / 30, 0.1, 0.2, 0.2, 0.1])

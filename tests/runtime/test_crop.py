import cv2
import numpy as np
import pytest

from siamedge.runtime.crop import crop
from siamedge.runtime.frames import describe_frame
from siamedge.runtime.geometry import Window, iou

SIZE = 32


@pytest.fixture(scope="module")
def picture():
    noise = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
    return cv2.resize(noise, (160, 120), interpolation=cv2.INTER_CUBIC)


def random_windows(count=40):
    random = np.random.default_rng(1)
    return [Window(*random.uniform(-60, 220, 2), *np.exp(random.uniform(1, 6, 2))) for _ in range(count)]


def reference_crop(pixels, window):
    """Bilinear sampling at pixel centers, written out."""
    result = pixels.astype(float)
    for axis, center, side in ((0, window.cy, window.height), (1, window.cx, window.width)):
        positions = center + ((np.arange(SIZE) + 0.5) / SIZE - 0.5) * side - 0.5
        result = np.apply_along_axis(
            lambda line, at=positions: np.interp(at, range(len(line)), line), axis, result
        )
    return result


def difference(first, second):
    return np.abs(first.astype(float) - second)


def test_crop_is_bilinear_sampling(picture):
    for window in random_windows():
        assert (
            difference(crop(describe_frame(picture), window, SIZE), reference_crop(picture, window)).max()
            <= 1.6
        )


def test_a_window_on_the_pixel_grid_copies_pixels(picture):
    assert np.array_equal(crop(describe_frame(picture), Window(36, 26, 32, 32), SIZE), picture[10:42, 20:52])


def test_fill_covers_exactly_what_is_outside(picture):
    patch = crop(describe_frame(picture), Window(6, 110, 32, 32, (1, 2, 3)), SIZE)
    assert np.array_equal(patch[:26, 10:], picture[94:, :22])
    assert (patch[26:] == (1, 2, 3)).all() and (patch[:, :10] == (1, 2, 3)).all()


@pytest.mark.parametrize(
    ("color", "convert"),
    [
        ("bgr", lambda bgr: cv2.cvtColor(bgr, cv2.COLOR_BGR2BGRA)),
        ("rgb", lambda bgr: bgr[..., ::-1]),
        ("rgba", lambda bgr: cv2.cvtColor(bgr, cv2.COLOR_BGR2RGBA)),
        ("bgr", np.asfortranarray),
        ("bgr", lambda bgr: bgr.repeat(2, axis=1)[:, ::2]),
        ("bgr", lambda bgr: bgr[::-1].copy()[::-1]),
        ("bgr", lambda bgr: np.frombuffer(bgr.tobytes(), np.uint8).reshape(bgr.shape)),
    ],
    ids=["bgra", "rgb", "rgba", "fortran", "strided", "flipped", "read-only"],
)
def test_every_form_of_a_frame_gives_the_same_crop(picture, color, convert):
    frame, out = describe_frame(convert(picture), color), np.zeros((SIZE, SIZE, 3), np.uint8)
    for window in random_windows():
        crop(frame, window, SIZE, out)
        assert difference(out, crop(describe_frame(picture), window, SIZE)).max() <= 1


def test_nv12_matches_opencv(picture):
    # OpenCV repeats each chroma sample where we interpolate, so the picture is made smooth.
    soft = cv2.GaussianBlur(picture, (0, 0), 5)
    planes = cv2.cvtColor(soft, cv2.COLOR_BGR2YUV_I420)
    nv12 = np.vstack([planes[:120], planes[120:].reshape(2, -1).T.reshape(60, 160)])
    decoded = describe_frame(cv2.cvtColor(nv12, cv2.COLOR_YUV2BGR_NV12))
    for window in random_windows():
        assert (
            difference(crop(describe_frame(nv12, "nv12"), window, SIZE), crop(decoded, window, SIZE)).mean()
            < 4
        )


def test_thermal_crops_ignore_drift_and_a_hot_pixel(picture):
    counts = picture[..., 0].astype(np.uint16) * 4 + 7000
    drifted = counts + 900
    drifted[1, 1] = 65535
    steady, other = (crop(describe_frame(frame), Window(80, 60, 90, 90), SIZE) for frame in (counts, drifted))
    assert np.ptp(steady) > 180
    assert difference(steady, other).max() <= 2


@pytest.mark.parametrize(
    ("frame", "color", "cause"),
    [
        (None, "bgr", "failed read"),
        ([[1]], "bgr", "list"),
        (np.zeros((40, 40, 3), np.float32), "bgr", "float32"),
        (np.zeros((40, 40, 3), np.uint16), "bgr", "uint16"),
        (np.zeros((3, 40, 40), np.uint8), "bgr", r"\(3, 40, 40\)"),
        (np.zeros((40, 40, 2), np.uint8), "bgr", r"\(40, 40, 2\)"),
        (np.zeros((0, 0, 3), np.uint8), "bgr", "sides"),
        (np.zeros((60, 40, 3), np.uint8), "nv12", "NV12"),
    ],
)
def test_bad_frames_are_refused(frame, color, cause):
    with pytest.raises(ValueError, match=cause):
        describe_frame(frame, color)


def test_iou_counts_pixels():
    random = np.random.default_rng(0)
    for boxes in random.integers(1, 20, (50, 2, 4)):
        masks = np.zeros((2, 40, 40), bool)
        for mask, (x, y, w, h) in zip(masks, boxes, strict=True):
            mask[y : y + h, x : x + w] = True
        assert iou(*boxes) == pytest.approx(masks.all(0).sum() / masks.any(0).sum())
    assert iou([0, 0, 5, 5], [np.nan] * 4) == 0

from contextlib import closing

import cv2
import numpy as np
import pytest

from siamedge.runtime.backends import open_backend
from siamedge.runtime.backends.base import HostBackend
from siamedge.runtime.decoders import decoder_for
from siamedge.runtime.frames import describe_frame
from siamedge.runtime.geometry import iou
from siamedge.runtime.model import ModelSpec, load_model
from siamedge.runtime.tracking.click import box_at

SHAPES = [(150, 100, 16, 16), (60, 80, 24, 60), (120, 90, 90, 50)]


class NoNetwork(HostBackend):
    def run_template(self, image):
        raise AssertionError("a network without embeddings is not asked")

    def run_search(self, images, kernels):
        raise AssertionError("a network without embeddings is not asked")


@pytest.fixture(scope="module", params=["bundled", "siamfc"])
def backend(request):
    spec = ModelSpec("siamfc", "", 127, 255, 8, (1, 1, 1), (1, 17, 17), {"context": 0.5, "aspect_power": 1.0})
    with closing(open_backend(load_model()) if request.param == "bundled" else NoNetwork(spec)) as opened:
        yield opened


def click(backend, pixels, x, y, color="bgr"):
    return box_at(backend, decoder_for(backend.spec), describe_frame(pixels, color), x, y)


def scene(box):
    x, y, w, h = box
    pixels = np.full((240, 320, 3), (90, 120, 90), np.uint8)
    cv2.ellipse(pixels, (x + w // 2, y + h // 2), (w // 2, h // 2), 0, 0, 360, (40, 60, 230), cv2.FILLED)
    return pixels


@pytest.mark.parametrize("box", SHAPES)
def test_a_plain_shape_is_found(backend, box):
    x, y, w, h = box
    assert iou(click(backend, scene(box), x + w / 2, y + h / 2), box) > 0.4


def test_the_same_click_gives_the_same_box(backend):
    assert click(backend, scene(SHAPES[1]), 70, 105) == click(backend, scene(SHAPES[1]), 70, 105)


def test_a_faint_thermal_target_is_found_despite_something_hot(backend):
    counts = np.full((240, 320), 8000, np.uint16)
    counts[:, :20] = 30000
    counts[100:140, 200:224] = 8060
    assert iou(click(backend, counts, 212, 120), (200, 100, 24, 40)) > 0.4


def test_an_nv12_frame_is_read(backend):
    pixels = np.full((360, 320), 128, np.uint8)
    pixels[100:140, 200:224] = 220
    assert iou(click(backend, pixels, 212, 120, "nv12"), (200, 100, 24, 40)) > 0.4


@pytest.mark.parametrize("width, height", [(8, 8), (4000, 8), (320, 240)])
@pytest.mark.parametrize("place", [0.0, 0.5, 1.0])
def test_a_blank_frame_gives_a_box_inside_it_even_in_a_corner(backend, width, height, place):
    x, y, w, h = click(backend, np.zeros((height, width, 3), np.uint8), place * width, place * height)
    assert min(x, y) >= 0 and min(w, h) >= 2
    assert x + w <= width + 1e-6 and y + h <= height + 1e-6
    assert x <= place * width <= x + w + 1e-6 and y <= place * height <= y + h + 1e-6

import gc
from contextlib import closing

import numpy as np
import pytest

from siamedge import BackendError
from siamedge.runtime.crop import crop
from siamedge.runtime.cuda import cropping
from siamedge.runtime.cuda.correlation import CorrelationKernel, Geometry
from siamedge.runtime.cuda.driver import Buffer, Stream, call, current, open_gpu
from siamedge.runtime.cuda.kernels import compile_cubin, nvrtc_version
from siamedge.runtime.frames import describe_frame
from siamedge.runtime.geometry import Window
from tests.gpu_support.arrays import DeviceArray, private_context
from tests.gpu_support.graphs import correlate

pytest_plugins = ["tests.gpu_support.fixtures"]
pytest.importorskip("cuda.bindings")

MAIN, SIAMFC, SIAMRPN = Geometry(2, 3, 5, 16), Geometry(0, 3, 6, 22), Geometry(0, 3, 5, 29)
MORE_STRIPS_THAN_THREADS = Geometry(1, 2, 4, 40)


@pytest.mark.parametrize("architecture", ["sm_87", "sm_90"])
def test_nvrtc_makes_machine_code(architecture):
    for program in (cropping.PROGRAM, MAIN.program(half=True), SIAMFC.program(half=False)):
        assert compile_cubin(program, architecture).startswith(b"\x7fELF")


def test_a_failed_compilation_gives_the_compilers_reason():
    with pytest.raises(BackendError, match=r"sm_1.*gpu-architecture"):
        compile_cubin(cropping.PROGRAM, "sm_1")


def test_a_driver_older_than_nvrtc_is_named(fake_gpu):
    fake_gpu.driver.version = 11040
    with pytest.raises(BackendError, match=rf"NVRTC {nvrtc_version()[0]}\..*CUDA 11\.4.*update the driver"):
        CorrelationKernel(MAIN, half=False)


def test_garbage_that_holds_gpu_memory_is_not_collected_during_a_capture(stream):
    other, closed = Stream(), []

    class Cycle:
        def __del__(self):
            other.close()
            closed.append(other)

    def enqueue():
        cycle = Cycle()
        cycle.itself = cycle
        del cycle
        return [[] for _ in range(10 * gc.get_threshold()[0])]  # enough to start a collection

    stream.capture(enqueue)
    assert gc.isenabled()
    gc.collect()
    assert closed == [other]


def run_correlation(stream, geometry, features, kernels):
    """The output, and one more target's worth of memory behind it."""
    batch, side = len(features), geometry.output_size
    addresses = [
        DeviceArray(stream, values).__cuda_array_interface__["data"][0] for values in (features, kernels)
    ]
    output = Buffer(stream, (batch + 1, geometry.channels, side, side), features.dtype)
    output.upload(batch + 1)
    kernel = CorrelationKernel(geometry, half=features.dtype == np.float16)
    stream.capture(lambda: kernel.launch(batch, stream.handle, *addresses, output.device))()
    output.download(batch + 1)
    stream.wait()
    return output.host[:batch], output.host[batch]


@pytest.mark.parametrize(
    ("geometry", "dtype"),
    [(MAIN, "f4"), (MAIN, "f2"), (SIAMFC, "f4"), (SIAMRPN, "f2"), (MORE_STRIPS_THAN_THREADS, "f4")],
)
def test_correlation_is_the_definition_rounded_once(stream, geometry, dtype):
    rng = np.random.default_rng(0)
    for batch in (1, 3):
        features, kernels = (
            rng.normal(size=(batch, geometry.channels, side, side)).astype(dtype)
            for side in (geometry.feature_size, geometry.kernel_size)
        )
        found, beyond = run_correlation(stream, geometry, features, kernels)
        expected = correlate(features, kernels, geometry.pad)
        # Sums kept in FP16 would be off by several times this.
        np.testing.assert_allclose(found, expected, rtol=np.finfo(dtype).eps / 2, atol=2e-5)
        assert not beyond.any()


def crop_on_gpu(stream, array, color, windows, size=24):
    cropper, output = cropping.Cropper(stream), Buffer(stream, (len(windows), size, size, 3), np.uint8)
    image = cropper.borrow(describe_frame(array, color))
    for index, window in enumerate(windows):
        cropper.crop_one(image, window, size, output.device + index * output.host[0].nbytes)
    output.download(len(windows))
    stream.wait()
    return output.host


def assert_crops_match(found, pixels, color, windows):
    for patch, window in zip(found, windows, strict=True):
        expected = crop(describe_frame(pixels, color), window, len(patch))
        # OpenCV 4 rounds sampling positions to 1/32 px, which shows on noise.
        difference = np.abs(patch.astype(int) - expected)
        assert difference.max() <= 16 and difference.mean() < 2, window


VIEWS = {
    "whole": lambda pixels: pixels,
    "pitched": lambda pixels: pixels[:, 2:50],
    "flipped and strided": lambda pixels: pixels[::-1, ::2],
}
INNER = [Window(20, 20, 24, 24)]


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize(
    ("color", "channels"),
    [("bgr", ()), ("bgr", (1,)), ("bgr", (3,)), ("bgr", (4,)), ("rgb", (3,)), ("rgba", (4,)), ("nv12", ())],
)
def test_the_crop_kernel_matches_the_host_crop(stream, color, channels, view):
    rng = np.random.default_rng(len(channels))
    pixels = rng.integers(0, 256, (60, 64, *channels), np.uint8)
    fills = [None, (10.4, 200.0, 99.6)] * 10
    windows = [
        Window(*rng.uniform(-20, 80, 2).tolist(), *rng.uniform(2, 150, 2).tolist(), fill) for fill in fills
    ]
    found = crop_on_gpu(stream, DeviceArray(stream, pixels, view), color, windows)
    assert_crops_match(found, view(pixels), color, windows)


def test_a_planar_frame_is_read_through_its_strides(stream):
    planes = np.random.default_rng(0).integers(0, 256, (3, 40, 50), np.uint8)
    array = DeviceArray(stream, planes, lambda pixels: pixels.transpose(1, 2, 0))
    np.testing.assert_array_equal(
        crop_on_gpu(stream, array, "rgb", INNER)[0], planes[::-1, 8:32, 8:32].transpose(1, 2, 0)
    )


@pytest.fixture
def pixels():
    return np.random.default_rng(0).integers(0, 256, (40, 50, 3), np.uint8)


def test_the_crop_waits_for_the_producers_stream(stream, pixels):
    with closing(Stream()) as producer:
        array = DeviceArray(producer, pixels, declare_stream=True)
        np.testing.assert_array_equal(crop_on_gpu(stream, array, "bgr", INNER)[0], pixels[8:32, 8:32])


def test_a_frame_from_a_private_context_is_cropped_and_that_context_stays_current(stream, pixels):
    with private_context() as context, closing(Stream()) as producer:
        array = DeviceArray(producer, pixels, lambda pixels: pixels[::-1], declare_stream=True)
        with current():
            found = crop_on_gpu(stream, array, "bgr", INNER)[0]
        assert int(call("cuCtxGetCurrent")) == context != open_gpu().context
    np.testing.assert_array_equal(found, pixels[::-1][8:32, 8:32])


def test_a_host_address_posing_as_a_cuda_array_is_refused(stream, pixels):
    array = DeviceArray(stream, pixels)
    array.__cuda_array_interface__["data"] = pixels.ctypes.data, False
    with pytest.raises(ValueError, match="must be GPU memory"):
        crop_on_gpu(stream, array, "bgr", INNER)


def test_a_frame_in_mapped_host_memory_is_cropped_where_it_lies(stream, pixels):
    """jetson-utils allocates its images so."""
    array, mapped = DeviceArray(stream, 255 - pixels), Buffer(stream, pixels.shape, np.uint8).host
    mapped[...] = pixels
    array.__cuda_array_interface__["data"] = mapped.ctypes.data, False
    np.testing.assert_array_equal(crop_on_gpu(stream, array, "bgr", INNER)[0], pixels[8:32, 8:32])


def test_memory_from_a_pool_is_cropped_unless_it_is_another_gpus(fake_gpu, pixels):
    with current(), closing(Stream()) as stream:
        array = DeviceArray(stream, pixels)
        allocation = fake_gpu.driver.memory[array.__cuda_array_interface__["data"][0]]
        allocation.context = 0
        np.testing.assert_array_equal(crop_on_gpu(stream, array, "bgr", INNER)[0], pixels[8:32, 8:32])
        allocation.device = 1
        with pytest.raises(ValueError, match="on GPU 1"):
            crop_on_gpu(stream, array, "bgr", INNER)

import gc
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice

import numpy as np
import pytest

from siamedge import BackendError, ModelError, MultiTracker, TrackerConfig
from siamedge.datasets.demo import DEMO_BOX, DEMO_CLIP
from siamedge.runtime.backends.onnxruntime import OnnxRuntimeBackend
from siamedge.runtime.backends.tensorrt import TensorRTBackend
from siamedge.runtime.cuda import gpu_present
from siamedge.runtime.cuda.driver import Stream, call, current, open_gpu, require
from siamedge.runtime.cuda.library import load_library
from siamedge.runtime.frames import describe_frame
from siamedge.runtime.geometry import Window
from siamedge.runtime.model import load_model
from siamedge.runtime.video import read_frames
from tests.gpu_support.arrays import DeviceArray, private_context

pytest_plugins = ["tests.gpu_support.fixtures"]
PIXELS = np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8)
FRAME = describe_frame(PIXELS)
# Steps of 3 and 8 px fall on pixels or half way, where every bilinear sampler agrees.
WINDOWS = [Window(20 + index, 10 + index, 96, 96, (9, 99, 199) if index % 2 else None) for index in range(35)]


@pytest.fixture
def engines(probe_model, make_engines):
    """A function, so that the test's GPU fixture is set up first."""
    return lambda *options: make_engines(probe_model, *options)


def exercise(backend, frame=FRAME, count=3, staged=2):
    windows = WINDOWS[:count]
    kernels = [backend.embed(frame, window) for window in windows]
    templates = [backend.stage_template(frame, window) for window in windows[::-1][:staged]]
    maps, embedded = backend.search(frame, windows, kernels, templates)
    assert (len(maps), len(embedded)) == (count, staged)
    return np.concatenate([np.ravel(part) for part in (kernels, maps, embedded)])


@pytest.fixture
def expected(probe_model):
    return lambda **sizes: exercise(OnnxRuntimeBackend(probe_model), **sizes)


@pytest.mark.parametrize(
    ("precision", "correlation", "tolerance"),
    [("fp32", "plugin", 1e-4), ("fp16", "plugin", 0.05), ("fp32", "native", 1e-4)],
)
def test_any_number_of_windows_matches_onnxruntime(
    any_gpu, engines, expected, precision, correlation, tolerance
):
    with closing(TensorRTBackend(engines(precision, correlation))) as backend:
        for sizes in ({"count": 35, "staged": 18}, {"count": 1, "staged": 0}, {"count": 5, "staged": 1}):
            np.testing.assert_allclose(exercise(backend, **sizes), expected(**sizes), atol=tolerance)


def test_gpu_frames_give_what_host_frames_give(stream, engines, expected):
    frame = describe_frame(DeviceArray(stream, PIXELS, declare_stream=True))
    with closing(TensorRTBackend(engines())) as backend:
        for sizes in ({"count": 18, "staged": 17}, {"count": 3, "staged": 1}):
            np.testing.assert_allclose(exercise(backend, frame, **sizes), expected(**sizes), atol=0.05)
        window = Window(40, 30, 100, 100)
        np.testing.assert_array_equal(backend.crop(frame, window, 100), backend.crop(FRAME, window, 100))


@pytest.mark.parametrize("declare_stream", [False, True])
def test_a_staged_template_outlives_its_frame_and_mixes_with_host_ones(stream, engines, declare_stream):
    window = Window(30, 30, 12, 12)
    with closing(TensorRTBackend(engines())) as backend, closing(Stream()) as producer:
        array = DeviceArray(producer, PIXELS, declare_stream=declare_stream)
        producer.wait()
        staged = [backend.stage_template(describe_frame(array), window) for _ in range(3)]
        array.set(255 - PIXELS)
        producer.wait()
        staged += [
            backend.stage_template(describe_frame(array), window) for _ in range(67)
        ]  # more than the slots
        staged.insert(1, backend.stage_template(FRAME, window))
        before, after = (backend.embed(describe_frame(pixels), window) for pixels in (PIXELS, 255 - PIXELS))
        _, embedded = backend.search(FRAME, [window] * 71, [before] * 71, staged)
    np.testing.assert_allclose(embedded, [before] * 4 + [after] * 67, atol=1e-4)


@pytest.mark.parametrize("on_gpu", [False, True])
def test_a_frame_is_one_launch_one_wait_and_no_allocation(fake_gpu, engines, on_gpu):
    with closing(TensorRTBackend(engines())) as backend, current():
        frame = describe_frame(DeviceArray(Stream(), PIXELS, declare_stream=True)) if on_gpu else FRAME
        kernels = [backend.embed(frame, WINDOWS[0])] * 10
        fake_gpu.driver.calls.clear()
        backend.search(frame, WINDOWS[:10], kernels, [backend.stage_template(frame, WINDOWS[0])])
        bookkeeping = "cuCtx", "cuPointer", "cuEventRecord", "cuStreamWaitEvent", "cuStreamGetCtx"
        work = {name: n for name, n in fake_gpu.driver.calls.items() if not name.startswith(bookkeeping)}
    cutting_the_template = {"cuLaunchKernel": 1} if on_gpu else {}
    assert work == {"cuGraphLaunch": 1, "cuStreamSynchronize": 1, **cutting_the_template}


@pytest.mark.parametrize("on_gpu", [False, True])
def test_a_trackers_normal_frame_has_one_wait(fake_gpu, make_engines, on_gpu):
    pixels, config = next(read_frames(DEMO_CLIP)), TrackerConfig(template_interval=2)
    with MultiTracker(make_engines(load_model()).folder, config=config) as tracker, current():
        frame, waits = DeviceArray(Stream(), pixels, declare_stream=True) if on_gpu else pixels, []
        tracker.add(frame, DEMO_BOX)
        for _ in range(6):
            fake_gpu.driver.calls.clear()
            assert tracker.update(frame)[0][0]
            waits.append(sum(n for name, n in fake_gpu.driver.calls.items() if "Synchronize" in name))
    # A frame on the GPU is copied back for a snapshot now and then, first on the frame after the start.
    assert waits[0] <= 1 + on_gpu and waits[1:] == [1] * 5


def test_it_runs_without_graphs_when_capture_fails(fake_gpu, engines, expected, logs_warning):
    fake_gpu.tensorrt.capturable = False
    with logs_warning("without CUDA graphs.*could not run the engine"):
        backend = TensorRTBackend(engines())
    np.testing.assert_allclose(exercise(backend), expected(), atol=1e-4)
    assert not fake_gpu.driver.calls["cuGraphLaunch"]


def test_backends_open_and_run_on_any_thread(any_gpu, engines, expected):
    model = engines()
    with ThreadPoolExecutor(3) as pool:
        backends = [TensorRTBackend(model), *pool.map(TensorRTBackend, [model] * 2)]
        for result in pool.map(exercise, backends[::-1]):
            np.testing.assert_allclose(result, expected(), atol=1e-4)
        list(pool.map(TensorRTBackend.close, backends))


def test_the_callers_context_is_left_as_it_was(any_gpu, engines):
    model = engines()
    with private_context() as context:
        with closing(TensorRTBackend(model)) as backend:
            exercise(backend)
            assert int(call("cuCtxGetCurrent")) == context
        assert int(call("cuCtxGetCurrent")) == context


def assert_nothing_is_held(double):
    assert not double.driver.memory and not double.driver.objects and not double.tensorrt.contexts
    assert not double.driver.context


def test_closing_or_dropping_frees_everything(fake_gpu, engines):
    model = engines()
    backend = TensorRTBackend(model)
    assert fake_gpu.driver.memory and fake_gpu.tensorrt.contexts
    backend.close()
    backend.close()
    assert_nothing_is_held(fake_gpu)
    with pytest.raises(BackendError, match="closed"):
        exercise(backend)

    gc.disable()
    try:
        exercise(TensorRTBackend(model))
        assert_nothing_is_held(fake_gpu)
    finally:
        gc.enable()


@pytest.mark.parametrize("allocation", [1, 8, 9, 10])
def test_running_out_of_memory_frees_what_was_taken(fake_gpu, engines, allocation):
    fake_gpu.driver.failures["cuMemAlloc"] = allocation
    with pytest.raises(BackendError, match="OUT_OF_MEMORY"):
        TensorRTBackend(engines())
    assert_nothing_is_held(fake_gpu)


def edit_manifest(model, edit):
    path = model.folder / "model.json"
    manifest = json.loads(path.read_bytes())
    edit(manifest)
    path.write_text(json.dumps(manifest))
    return load_model(model.folder)


@pytest.mark.parametrize(
    "built_for",
    [
        {"gpu": "Another"},
        {"architecture": "sm_75"},
        {"tensorrt": "10.3.0"},
        {"multiprocessors": 16},
        {"memory_gib": 64},
    ],
)
def test_foreign_engines_get_the_command_that_rebuilds_them(fake_gpu, engines, built_for):
    model = edit_manifest(engines(), lambda manifest: manifest["engine"].update(built_for))
    with pytest.raises(ModelError, match=f"{next(iter(built_for.values()))}.*siamedge build --model .*fp32"):
        TensorRTBackend(model)


def test_engines_that_recorded_no_sizes_still_open(fake_gpu, engines, expected):
    def forget_sizes(manifest):
        del manifest["engine"]["multiprocessors"], manifest["engine"]["memory_gib"]

    with closing(TensorRTBackend(edit_manifest(engines(), forget_sizes))) as backend:
        np.testing.assert_allclose(exercise(backend), expected(), atol=1e-4)


def test_tensorrts_warnings_are_logged_as_warnings(fake_gpu, caplog):
    library = load_library()
    for severity in ("WARNING", "INFO", "VERBOSE"):
        library.logger.log(getattr(library.trt.ILogger.Severity, severity), severity)
    assert [(record.levelname, record.message) for record in caplog.records] == [
        ("WARNING", "TensorRT: WARNING")
    ]


@pytest.mark.parametrize(
    ("integrated", "before", "after"),
    [(True, 0, 1), (True, 8, 9), (True, 4, 4), (False, 0, 0)],
    ids=["Tegra spins", "other flags stay", "the caller chose to sleep", "a desktop is left alone"],
)
def test_how_the_context_waits(fake_gpu, integrated, before, after):
    fake_gpu.driver.integrated, fake_gpu.driver.context_flags = integrated, before
    open_gpu()
    assert fake_gpu.driver.context_flags == after


def test_damaged_folders_are_refused(fake_gpu, engines, probe_model):
    with pytest.raises(ModelError, match="holds no engines"):
        TensorRTBackend(probe_model)
    model = edit_manifest(engines(), lambda manifest: manifest.update(map_shape=[8, 5, 5]))
    with pytest.raises(BackendError, match="maps has shape"):
        TensorRTBackend(model)
    (model.folder / "search.engine").write_bytes(model.read("search.engine")[:100])
    with pytest.raises(ModelError, match="truncated"):
        TensorRTBackend(model)


def test_missing_libraries_and_gpus_are_named(fake_gpu, engines, monkeypatch):
    model = engines()
    assert gpu_present()
    with monkeypatch.context() as patch:
        patch.setattr("siamedge.runtime.cuda.library._loaded", {})
        patch.setattr(fake_gpu.tensorrt, "__version__", "8.6.2")
        with pytest.raises(BackendError, match="too old"):
            TensorRTBackend(model)
        for module in ("tensorrt", "cuda.bindings.driver"):
            patch.setitem(sys.modules, module, None)
            require.cache_clear()
            open_gpu.cache_clear()
            with pytest.raises(BackendError, match=f"{module} cannot be imported.*pip install"):
                TensorRTBackend(model)
        assert not gpu_present()


def test_a_tensorrt_that_cannot_start_gives_its_reason(fake_gpu, engines):
    model = engines()
    fake_gpu.tensorrt.cuda_major = 14
    with pytest.raises(BackendError, match=r"could not start.*CUDA 13\.0.*error: 35"):
        TensorRTBackend(model)
    assert_nothing_is_held(fake_gpu)


def test_the_bundled_model_tracks_gpu_frames_as_onnxruntime_tracks_host_ones(stream, make_engines):
    first, *frames = islice(read_frames(DEMO_CLIP), 4)
    array, folder = DeviceArray(stream, first), make_engines(load_model()).folder
    with MultiTracker(folder) as on_gpu, MultiTracker(backend="onnxruntime") as on_cpu:
        assert on_gpu.backend == "tensorrt"
        for box in (DEMO_BOX, (640, 40, 90, 60)):
            assert on_gpu.add(array, box) == on_cpu.add(first, box)
        for frame in frames:
            array.set(frame)
            for (found, box), reference in zip(
                on_gpu.update(array).values(), on_cpu.update(frame).values(), strict=True
            ):
                assert (found, box) == (reference[0], pytest.approx(reference[1], abs=1))

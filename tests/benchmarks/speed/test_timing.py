import itertools
from contextlib import ExitStack, closing
from types import SimpleNamespace

import numpy as np
import pytest

from siamedge.benchmarks.speed import footage, nanotrack, parts, timing
from siamedge.runtime.backends import open_backend
from siamedge.runtime.backends.base import HostBackend
from siamedge.runtime.frames import describe_frame
from siamedge.runtime.geometry import Window
from siamedge.runtime.model import load_model

pytest_plugins = ["tests.gpu_support.fixtures"]
FRAME, WINDOW = describe_frame(np.zeros((60, 80, 3), np.uint8)), Window(40, 30, 20, 20)


@pytest.fixture
def clock(monkeypatch):
    """Time passes only in `sleep`."""
    clock = SimpleNamespace(now=0.0, perf_counter=lambda: clock.now)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(timing, "time", clock)
    monkeypatch.setattr(parts, "time", clock)
    return clock


def test_contenders_take_turns_and_warm_up_is_not_counted(clock):
    order, costs = [], {"a": itertools.chain([9], itertools.repeat(0.001)), "b": itertools.repeat(0.06)}
    steps = {name: lambda name=name: (order.append(name), clock.sleep(next(costs[name]))) for name in costs}
    result = timing.race(steps, 50)
    assert result["a"] == pytest.approx({"median_ms": 1, "p99_ms": 1, "fps": 1000, "frames": 50})
    assert result["b"]["frames"] == 6
    assert "".join(name for name, _ in itertools.groupby(order)) == "ab" * 4


def test_pacing_counts_the_work_and_not_the_wait(clock):
    assert timing.paced(lambda: clock.sleep(0.002), 30)["median_ms"] == pytest.approx(2)
    assert clock.now == pytest.approx(1.002)


def test_each_moment_is_charged_to_one_part(clock, probe_model, monkeypatch):
    class Slow(HostBackend):
        def run_template(self, image):
            raise AssertionError

        def run_search(self, images, kernels):
            clock.sleep(0.006)
            return [None]

    backend = Slow(probe_model.spec)
    monkeypatch.setattr("siamedge.runtime.backends.base.crop", lambda *_: clock.sleep(0.001))
    result = parts.time_parts(lambda: (backend.search(FRAME, [WINDOW], [0]), clock.sleep(0.003)), backend, 3)
    medians = {part: value["median_ms"] for part, value in result["parts"].items()}
    assert medians == pytest.approx({"crop": 1, "copy": 0, "network": 6, "decode": 3}, abs=1e-9)
    assert result["outside_network"] == pytest.approx(0.4)


def test_a_model_without_a_decoder_can_be_timed_to_its_maps():
    with ExitStack() as stack:
        (maps,), _ = nanotrack.undecoded_frames(load_model(), "onnxruntime", footage.clip(), stack)()
    assert maps.shape == load_model().spec.map_shape


def test_every_part_is_seen_on_tensorrt(any_gpu, probe_model, make_engines):
    with closing(open_backend(make_engines(probe_model), "tensorrt")) as backend:
        kernels = backend.embed(FRAME, WINDOW)
        result = parts.time_parts(lambda: backend.search(FRAME, [WINDOW], [kernels]), backend, 2)
    assert all(part["median_ms"] > 0 for part in result["parts"].values())

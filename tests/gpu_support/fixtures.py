"""Fixtures for the GPU path. `any_gpu` runs a test on the double, and again on a real GPU under `-m gpu`."""

import itertools
from contextlib import closing

import pytest

from siamedge.model_writer import save_model
from siamedge.runtime.cuda import gpu_present
from siamedge.runtime.cuda.driver import Stream, current


@pytest.fixture
def private_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def fake_gpu(private_cache):
    """The double, as `.driver` and `.tensorrt`. `driver.calls` counts calls by name."""
    bindings = pytest.importorskip("tensorrt_rtx")
    from tests.gpu_support.double import VERSION, gpu_double

    with gpu_double(bindings, VERSION) as double:
        yield double


@pytest.fixture
def real_gpu(private_cache):
    if not gpu_present():
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(params=["fake_gpu", pytest.param("real_gpu", marks=pytest.mark.gpu)])
def any_gpu(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def stream(any_gpu):
    """A stream, with the primary context current for the whole test."""
    with current(), closing(Stream()) as stream:
        yield stream


@pytest.fixture
def make_engines(tmp_path):
    """`make_engines(model, precision)` gives an engine folder's Model. Ask for a GPU fixture beside this."""
    numbers = itertools.count()

    def make(model, precision="fp32", correlation="plugin"):
        pytest.importorskip("tensorrt")
        from siamedge.export.engine_builder import open_toolchain
        from siamedge.export.engines import compile_model

        contents = compile_model(open_toolchain(), model, precision, correlation)
        return save_model(tmp_path / f"engines{next(numbers)}", *contents)

    return make


@pytest.fixture(scope="session")
def probe_model(tmp_path_factory):
    from siamedge.doctor.probe import save_probe_model

    return save_probe_model(tmp_path_factory.mktemp("probe"))

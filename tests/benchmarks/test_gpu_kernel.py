import subprocess
import sys

import onnxruntime
import pytest

from siamedge import BackendError
from siamedge.benchmarks import gpu_kernel
from siamedge.export.correlation import read_correlation
from siamedge.runtime.cuda import gpu_present
from siamedge.runtime.cuda.correlation import Geometry
from siamedge.runtime.model import load_model
from tests.gpu_support.graphs import load_graph

pytest_plugins = ["tests.gpu_support.fixtures"]
SMALL = Geometry(pad=2, channels=3, kernel_size=5, feature_size=16)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_both_sides_compute_the_same_thing(any_gpu, dtype):
    on_cuda = any_gpu is None and "CUDAExecutionProvider" in onnxruntime.get_available_providers()
    assert min(gpu_kernel.compare(SMALL, 2, dtype, runs=2, device="cuda" if on_cuda else "cpu")) > 0


def test_the_main_shape_is_one_that_the_bundled_model_runs():
    correlations = filter(None, map(read_correlation, load_graph(load_model(), "search").graph.node))
    assert gpu_kernel.GEOMETRIES["main"] in {each.geometry for each in correlations}


def test_a_kernel_that_does_nothing_gets_no_figure(fake_gpu, monkeypatch):
    monkeypatch.setattr(gpu_kernel.CorrelationKernel, "launch", lambda *_: None)
    with pytest.raises(BackendError, match="disagree"):
        gpu_kernel.compare(SMALL, 1, "float32", runs=1, device="cpu")


@pytest.mark.skipif(gpu_present(), reason="needs a machine without a GPU")
def test_without_a_gpu_it_says_unmeasured():
    child = subprocess.run(
        [sys.executable, "-m", "siamedge.benchmarks.gpu_kernel"], capture_output=True, text=True
    )
    assert (child.returncode, child.stdout) == (1, "") and child.stderr.startswith("unmeasured: ")

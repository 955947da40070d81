"""Put the fake driver and the fake TensorRT where the runtime will find them."""

import gc
import sys
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import pytest

from siamedge.runtime.cuda import driver, kernels, library
from tests.gpu_support.fake_driver import FakeDriver
from tests.gpu_support.fake_tensorrt import FakeTensorRT

VERSION = "11.0.0"


def _forget_the_gpu():
    gc.collect()  # a backend that was left open closes on the driver that it was opened on
    for cached in (driver.require, driver.open_gpu, kernels.load_module):
        cached.cache_clear()


@contextmanager
def gpu_double(bindings, version):
    """`bindings` is a real TensorRT module, which supplies base classes and signatures."""
    cuda = FakeDriver()
    tensorrt = FakeTensorRT(cuda, bindings, version)
    tensorrt.__spec__ = ModuleSpec("tensorrt", None)
    compile_cubin = kernels.compile_cubin

    def compile_and_remember(program, architecture):
        cuda.programs[cubin := compile_cubin(program, architecture)] = program, architecture
        return cubin

    _forget_the_gpu()
    with pytest.MonkeyPatch.context() as patch:
        cuda.install(patch)
        patch.setitem(sys.modules, "tensorrt", tensorrt)
        patch.setattr(kernels, "compile_cubin", compile_and_remember)
        patch.setattr(library, "_loaded", {})
        try:
            yield SimpleNamespace(driver=cuda, tensorrt=tensorrt)
        finally:
            _forget_the_gpu()

"""Compile the .cu files beside this one with NVRTC, and launch their kernels."""

import ctypes
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import BackendError
from .driver import INSTALL_ADVICE, CudaError, call, current, driver_version, open_gpu, require


class Program(NamedTuple):
    file_name: str
    macros: tuple[str, ...]  # as NAME=VALUE

    @property
    def path(self) -> Path:
        return Path(__file__).with_name(self.file_name)


def nvrtc_version() -> tuple[int, int]:
    nvrtc = require("cuda.bindings.nvrtc")
    try:
        _, major, minor = nvrtc.nvrtcVersion()
    except RuntimeError as error:  # the library itself is loaded by the first call
        raise BackendError(f"NVRTC cannot be loaded ({error}). {INSTALL_ADVICE}") from None
    return major, minor


@cache
def compile_cubin(program: Program, architecture: str) -> bytes:
    """Compile a program to machine code. A driver even a minor version older than NVRTC refuses PTX."""
    nvrtc = require("cuda.bindings.nvrtc")
    options = [f"--gpu-architecture={architecture}", *(f"-D{macro}" for macro in program.macros)]
    _, unit = nvrtc.nvrtcCreateProgram(program.path.read_bytes(), program.file_name.encode(), 0, [], [])

    def result(kind: str) -> bytes:
        content = bytearray(getattr(nvrtc, f"nvrtcGet{kind}Size")(unit)[1])
        getattr(nvrtc, f"nvrtcGet{kind}")(unit, content)
        return bytes(content)

    try:
        (status,) = nvrtc.nvrtcCompileProgram(unit, len(options), [option.encode() for option in options])
        if status != 0:
            log = result("ProgramLog").rstrip(b"\0").decode()
            raise BackendError(
                f"{program.file_name} does not compile for {architecture}: {status.name} {log}"
            )
        return result("CUBIN")
    finally:
        nvrtc.nvrtcDestroyProgram(unit)


@cache
def load_module(program: Program) -> Any:
    """Compile a program and load it into the primary context, once in a process."""
    compiler, driver = nvrtc_version(), driver_version()
    cubin = compile_cubin(program, open_gpu().architecture)
    try:
        with current():
            return call("cuModuleLoadData", cubin)
    except CudaError as error:
        if compiler[0] <= driver[0]:
            raise
        raise BackendError(
            f"NVRTC {compiler[0]}.{compiler[1]} is too new for a driver for CUDA {driver[0]}.{driver[1]} "
            f"({error}); update the driver, or use the CUDA {driver[0]} builds of NVRTC and TensorRT"
        ) from None


class Kernel:
    """One kernel, in the primary context."""

    def __init__(self, program: Program, name: str, threads: int) -> None:
        with current():
            self._function = call("cuModuleGetFunction", load_module(program), name.encode())
        self.threads = threads

    def launch(self, blocks: tuple[int, int], stream: int, *arguments: Any) -> None:
        """`arguments` are ctypes values, which the driver copies before this returns."""
        pointers = (ctypes.c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
        grid, block = (*blocks, 1), (self.threads, 1, 1)
        call("cuLaunchKernel", self._function, *grid, *block, 0, stream, ctypes.addressof(pointers), 0)

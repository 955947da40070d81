"""Compile the .cu files beside this one with NVRTC, and launch their kernels."""

import ctypes
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import BackendError
from .driver import INSTALL_ADVICE, call, current, open_gpu, require


class Program(NamedTuple):
    file_name: str
    macros: tuple[str, ...]  # as NAME=VALUE

    @property
    def path(self) -> Path:
        return Path(__file__).with_name(self.file_name)


@cache
def compile_cubin(program: Program, architecture: str) -> bytes:
    """Machine code rather than PTX, which a driver older than NVRTC would refuse."""
    nvrtc = require("cuda.bindings.nvrtc")
    options = [f"--gpu-architecture={architecture}", *(f"-D{macro}" for macro in program.macros)]
    try:
        _, unit = nvrtc.nvrtcCreateProgram(program.path.read_bytes(), program.file_name.encode(), 0, [], [])
    except RuntimeError as error:
        raise BackendError(f"NVRTC cannot be loaded ({error}). {INSTALL_ADVICE}") from None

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
def _load_module(program: Program) -> Any:
    return call("cuModuleLoadData", compile_cubin(program, open_gpu().architecture))


class Kernel:
    """One kernel, in the primary context. A program is loaded once in a process and shared."""

    def __init__(self, program: Program, name: str, threads: int) -> None:
        with current():
            self._function = call("cuModuleGetFunction", _load_module(program), name.encode())
        self.threads = threads

    def launch(self, blocks: tuple[int, int], stream: int, *arguments: Any) -> None:
        """`arguments` are ctypes values, which the driver copies before this returns."""
        pointers = (ctypes.c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
        grid, block = (*blocks, 1), (self.threads, 1, 1)
        call("cuLaunchKernel", self._function, *grid, *block, 0, stream, ctypes.addressof(pointers), 0)

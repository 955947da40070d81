"""Run our .cu files on the CPU, compiled by g++."""

import ctypes
import itertools
import os
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path


@cache
def compile_for_host(program):
    source = program.path.read_text()
    exports = "".join(f"EXPORT({name})\n" for name in re.findall(r"__global__[^{]*?(\w+)\(\w+[ *]", source))
    macros = [f"-D{macro}" for macro in (*program.macros, f"HAS_BARRIERS={'__syncthreads' in source:d}")]
    header = Path(__file__).with_name("cuda_on_host.h")
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/kernels.so"
        command = [
            os.environ.get("CXX", "g++"),
            "-std=c++17",
            "-O1",
            "-shared",
            "-fPIC",
            "-include",
            header,
            *macros,
        ]
        subprocess.run([*command, "-xc++", "-", "-o", library], input=source + exports, text=True, check=True)
        return ctypes.PyDLL(library)  # holds the GIL, as the emulation's state is global


def bind(library, name, blocks, threads, argument_pointers):
    """Copy a launch's arguments, as the driver does, and return a function that runs it."""
    sizes = list(itertools.takewhile(bool, map(library[f"{name}_argument_size"], itertools.count())))
    addresses = (ctypes.c_void_p * len(sizes)).from_address(argument_pointers)
    values = [
        (ctypes.c_char * size).from_buffer_copy(ctypes.string_at(at, size))
        for at, size in zip(addresses, sizes, strict=True)
    ]
    kernel = library[f"{name}_run"]
    kernel.restype = ctypes.c_bool

    def run():
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        assert kernel(pointers, *blocks, threads), "a block's threads disagreed about a barrier"

    return run

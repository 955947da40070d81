"""An Orin's user space under QEMU: six cores of which two are offline, and stand-ins for JetPack's packages."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
_QEMU, _CROSS = "qemu-aarch64-static", "aarch64-linux-gnu"
_CORES, _ONLINE = 6, 4
_CORE = """\
processor\t: {}
model name\t: ARMv8 Processor rev 1 (v8l)
Features\t: fp asimd evtstrm aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm lrcpc dcpop asimddp
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x0
CPU part\t: 0xd42
CPU revision\t: 1

"""
# Every process on the board that has the double's folder on its path starts with the double as its GPU.
_START_DOUBLE = """\
import itertools, sys
import siamedge.runtime.video
import tensorrt_bindings
from tests.gpu_support.double import gpu_double

_kept = gpu_double(tensorrt_bindings, tensorrt_bindings.__version__)
_driver = _kept.__enter__().driver
_driver.name, _driver.version = "Orin", 12060
if "siamedge.export.engine_check" in sys.orig_argv:  # four passes over the clip would take minutes here
    _read = siamedge.runtime.video.read_frames
    siamedge.runtime.video.read_frames = lambda clip: itertools.islice(_read(clip), 4)
"""


class JetPack(NamedTuple):
    python: str
    release: str  # of Jetson Linux
    packages: tuple[str, ...]  # NumPy as Ubuntu has it, and wheels in place of NVIDIA's builds


_OPENCV = "opencv-python-headless==4.8.0.76"  # built for NumPy 1
# 10.5 is the oldest TensorRT whose bindings are published for aarch64.
JETPACK_6 = JetPack(
    "3.10",
    "R36",
    ("numpy==1.21.5", _OPENCV, "tensorrt-cu12-bindings==10.5.0", "nvidia-cuda-nvrtc-cu12==12.6.85"),
)
JETPACK_7 = JetPack("3.12", "R38", ("numpy==1.26.4", _OPENCV, "tensorrt-cu13-bindings==10.16.1.11"))


class Board:
    """The system is kept in `folder` between runs. The venv, the home folder and the double are new each time."""

    def __init__(self, jetpack, folder, scratch):
        if missing := [tool for tool in (_QEMU, f"{_CROSS}-g++", "micromamba") if not shutil.which(tool)]:
            raise RuntimeError(f"{', '.join(missing)} not found; see docs/jetson.md#the-emulated-orin")
        self._jetpack, self._system, self.home = jetpack, folder, scratch
        stamp, recipe = folder / "ready", Path(__file__).read_text()
        if not stamp.exists() or stamp.read_text() != recipe:
            shutil.rmtree(folder, ignore_errors=True)
            self._make_hardware()
            self._make_system()
            stamp.write_text(recipe)
        self.system_python = folder / "usr" / "bin" / "emulated-python"

    def install(self):
        """The steps of docs/jetson.md, by the board's own pip, from a copy that the build may litter."""
        source = self.home / "siamedge"
        shutil.copytree(
            ROOT, source, symlinks=True, ignore=shutil.ignore_patterns(".*", "build", "out", "*.egg-info")
        )
        _run(self.system_python, "-m", "venv", "--system-site-packages", "--without-pip", self.home / "venv")
        _run(self.home / "venv/bin/python", "-m", "pip", "install", "--no-compile", f"{source}[jetson]")
        shutil.copytree(source / "tests" / "gpu_support", self.home / "double" / "tests" / "gpu_support")
        shutil.rmtree(source)
        self._add_wheels(self.home / "double", "pytest", "exceptiongroup", "tomli")
        (self.home / "double" / "sitecustomize.py").write_text(_START_DOUBLE)

    def python(self, *words, gpu=False):
        """Run the venv's Python in the home folder, with or without the double."""
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.home), "ORT_DISABLE_TELEMETRY": "1"}
        if gpu:
            environment |= {"PYTHONPATH": str(self.home / "double"), "CXX": f"{_CROSS}-g++"}
        command = [self.home / "venv/bin/python", *words]
        return subprocess.run(command, cwd=self.home, env=environment, capture_output=True, text=True)

    def _make_hardware(self):
        """QEMU looks for each absolute path under this folder first."""
        cpu = "sys/devices/system/cpu"
        files = {
            "etc/nv_tegra_release": f"# {self._jetpack.release} (release), emulated",
            "proc/cpuinfo": "".join(map(_CORE.format, range(_ONLINE))).removesuffix("\n"),
            f"{cpu}/possible": f"0-{_CORES - 1}",
            f"{cpu}/present": f"0-{_CORES - 1}",
            f"{cpu}/online": f"0-{_ONLINE - 1}",
            f"{cpu}/offline": f"{_ONLINE}-{_CORES - 1}",
            f"{cpu}/kernel_max": "255",
        }
        for core in range(_CORES):
            details = {"online": int(core < _ONLINE), "cpufreq/cpuinfo_max_freq": 1510400}
            if core < _ONLINE:
                details |= {
                    "regs/identification/midr_el1": "0x00000000410fd421",
                    "topology/core_id": core,
                    "topology/physical_package_id": 0,
                    "topology/core_cpus_list": core,
                    "topology/thread_siblings_list": core,
                    "topology/core_siblings_list": f"0-{_ONLINE - 1}",
                    "topology/cluster_cpus_list": f"0-{_ONLINE - 1}",
                }
            files |= {f"{cpu}/cpu{core}/{name}": value for name, value in details.items()}
        for name, content in files.items():
            (path := self._system / "root" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{content}\n")
        shutil.copytree(f"/usr/{_CROSS}/lib", self._system / "root" / "lib", symlinks=True)

    def _make_system(self):
        prefix, python = self._system / "usr", f"python{self._jetpack.python}"
        create = ["micromamba", "create", "--yes", "--prefix", prefix, "--platform", "linux-aarch64"]
        packages = [f"python={self._jetpack.python}", "pip", "libstdcxx"]
        _run(
            *create, "--override-channels", "--channel", "conda-forge", *packages, CONDA_OVERRIDE_GLIBC="2.35"
        )
        site = prefix / "lib" / python / "site-packages"
        self._add_wheels(site, "--no-deps", "--ignore-requires-python", *self._jetpack.packages)
        _run(
            "sh", ROOT / "tests/gpu_support/stub_libraries.sh", site / "tensorrt_bindings", CC=f"{_CROSS}-gcc"
        )
        # Python takes the script for itself, so its children are emulated too, with no binfmt_misc entry.
        emulator = shlex.join([_QEMU, "-cpu", "cortex-a76", "-L", str(self._system / "root")])
        script = prefix / "bin" / "emulated-python"
        script.write_text(
            f'#!/bin/sh\nexec {emulator} -0 "$0" {shlex.quote(str(prefix / "bin" / python))} "$@"\n'
        )
        script.chmod(0o755)

    def _add_wheels(self, folder, *words):
        platforms = [f"--platform=manylinux{tag}_aarch64" for tag in ("_2_35", "_2_31", "_2_28", "2014")]
        target = [
            "--target",
            folder,
            "--python-version",
            self._jetpack.python,
            "--only-binary=:all:",
            *platforms,
        ]
        _run(sys.executable, "-m", "pip", "install", "--no-compile", *target, *words)


def _run(*command, **environment):
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

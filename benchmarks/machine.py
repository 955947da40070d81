"""What a timing was taken on. Anything that cannot be read is None."""

import os
import platform
import re
import subprocess
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import cv2

from siamedge.runtime.cuda.driver import gpu_present, open_gpu

_LIBRARIES = ("siamedge", "numpy", "onnxruntime", "onnxruntime-gpu", "openvino", "tensorrt", "cuda-bindings")


def read_text(path: Path) -> str:
    """Return a file's text, or an empty string if it is missing or forbidden."""
    try:
        return path.read_text(encoding="utf-8", errors="replace").strip("\0 \n")
    except OSError:
        return ""


def command_output(*command: str) -> str:
    """Return a program's output, or an empty string if it is missing or hangs."""
    try:
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=5
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""


def first_match(pattern: str, text: str) -> str | None:
    match = re.search(pattern, text)
    return match[1] if match else None


def cpu_name() -> str:
    return first_match(r"model name\s*: (.+)", read_text(Path("/proc/cpuinfo"))) or platform.machine()


def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version(), "opencv": cv2.__version__}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def describe_machine() -> dict[str, Any]:
    return {
        "system": platform.platform(),
        "cpu": cpu_name(),
        "cores": os.cpu_count(),
        "gpu": open_gpu().name if gpu_present() else None,
        "driver": first_match(r" (\d+\.\d+[\d.]*) ", read_text(Path("/proc/driver/nvidia/version"))),
        "versions": library_versions(),
    }

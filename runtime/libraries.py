"""Import ONNX Runtime and OpenVINO so that they send nothing and cannot end the process.

Nothing else in the project may import them, since both report home while they are being imported.
"""

import logging
import os
import platform
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from .errors import BackendError

_CORES = Path("/sys/devices/system/cpu")
_OPT_OUT = "ORT_DISABLE_TELEMETRY"
_LAST_SILENT_RELEASE = (1, 23)  # the newest that is known to have no telemetry outside Windows
_ABORTED = 6  # SIGABRT, which the trial turns into its exit status so that no crash is dumped or reported
_TRIAL = f"""
import ctypes, os, sys
sys.path[:] = sys.argv[1:]
if os.name == "posix":
    libc = ctypes.CDLL(None)
    libc.signal({_ABORTED}, libc._exit)
import onnxruntime
"""
_log = logging.getLogger(__name__)
_importing = threading.Lock()


@cache
def import_onnxruntime() -> Any:
    """Raises BackendError where the import would abort."""
    if has_offline_arm_cores() and onnxruntime_aborts():
        raise BackendError(
            "ONNX Runtime aborts when it is imported with CPU cores offline, as in a Jetson's lower power "
            "modes; use the openvino backend, or a power mode with every core"
        )
    started_by_caller = _is_imported("onnxruntime") and not os.environ.get(_OPT_OUT)
    with _importing, _opted_out():
        import onnxruntime

    onnxruntime.disable_telemetry_events()  # all that there is on Windows, or after the caller's own import
    release = tuple(map(int, onnxruntime.__version__.split(".")[:2]))
    if started_by_caller and release > _LAST_SILENT_RELEASE and sys.platform != "win32":
        _log.warning(
            "onnxruntime was imported before siamedge could turn its telemetry off, and may contact "
            "Microsoft; set %s=1 before importing it",
            _OPT_OUT,
        )
    return onnxruntime


def has_offline_arm_cores() -> bool:
    """Only then is a tracker's start worth the time of a trial import."""
    if (sys.platform, platform.machine()) != ("linux", "aarch64"):
        return False
    try:
        return (_CORES / "online").read_text() != (_CORES / "possible").read_text()
    except OSError:  # hidden, as in some containers, so they may be
        return True


@cache
def onnxruntime_aborts() -> bool:
    """Whether importing it kills a process here, which is tried in another."""
    if _is_imported("onnxruntime"):
        return False
    command = [sys.executable, "-S", "-c", _TRIAL, *map(str, sys.path)]
    status = subprocess.run(command, env=os.environ | {_OPT_OUT: "1"}, capture_output=True).returncode
    return status not in (0, 1)  # 1 is an exception, which the real import can raise safely


@cache
def import_openvino() -> Any:
    """Importing OpenVINO also imports its model converter, which sends a usage event. A None entry stops that."""
    with _importing:
        blocked = [name for name in ("openvino_telemetry", "openvino.tools.ovc") if name not in sys.modules]
        sys.modules.update(dict.fromkeys(blocked))  # type: ignore[arg-type]
        try:
            import openvino
        finally:
            for name in blocked:
                del sys.modules[name]
    return openvino


def _is_imported(name: str) -> bool:
    return sys.modules.get(name) is not None


@contextmanager
def _opted_out() -> Iterator[None]:
    """ONNX Runtime reads the switch once, on import, so the programs that the caller starts need not see it."""
    before = os.environ.get(_OPT_OUT)
    os.environ[_OPT_OUT] = "1"
    try:
        yield
    finally:
        if before is None:
            del os.environ[_OPT_OUT]
        else:
            os.environ[_OPT_OUT] = before

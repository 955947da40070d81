"""TensorRT, or its sibling TensorRT-RTX, loaded once with our plugin registered and its errors kept."""

import logging
import threading
from collections import deque
from typing import Any, Literal

from ..errors import BackendError
from .driver import driver_version, require
from .plugin import NAMESPACE, make_creator

TENSORRT, TENSORRT_RTX = "tensorrt", "tensorrt_rtx"
_OLDEST_TENSORRT = (10, 3)

_log = logging.getLogger(__name__)
_loading = threading.Lock()
_loaded: dict[str, "Library"] = {}


class Library:
    def __init__(self, name: str) -> None:
        self.name = name
        self.trt = trt = require(name)
        self.version: str = trt.__version__
        self.release = tuple(int(part) for part in self.version.split(".")[:2])
        if name == TENSORRT and self.release < _OLDEST_TENSORRT:
            raise BackendError(f"TensorRT {self.version} is too old: 10.3 (JetPack 6.1) or later is needed")
        self._errors: deque[str] = deque(maxlen=32)
        self.logger = _make_logger(trt, self._errors)  # TensorRT keeps the first logger that it is given
        self.creator = make_creator(trt)  # the registry does not own it
        # False means that another copy of this package has registered the same plugin, which serves as well.
        trt.get_plugin_registry().register_creator(self.creator, NAMESPACE)

    def start(self, role: Literal["Builder", "Runtime"]) -> Any:
        """A new builder or runtime, in the current context. An unsuitable driver first shows here."""
        self.forget_errors()
        try:
            return getattr(self.trt, role)(self.logger)
        except TypeError:  # how the bindings report a constructor that gave nothing
            driver = "CUDA {}.{}".format(*driver_version())
            raise self._failure(f"start ({self.version}, on a driver for {driver})") from None

    def checked(self, result: Any, action: str) -> Any:
        """Return `result`, or raise BackendError with the logged reason if it is None or False."""
        if result is None or result is False:
            raise self._failure(action)
        return result

    def forget_errors(self) -> None:
        self._errors.clear()

    def _failure(self, action: str) -> BackendError:
        # The first error is the cause; the later ones follow from it.
        reason = next(iter(self._errors.copy()), "it gave no reason")
        self.forget_errors()
        return BackendError(f"TensorRT could not {action}: {reason}")


def load_library(name: str = TENSORRT) -> Library:
    with _loading:
        if name not in _loaded:
            _loaded[name] = Library(name)
        return _loaded[name]


def _make_logger(trt: Any, errors: deque[str]) -> Any:
    severities = trt.ILogger.Severity

    class Logger(trt.ILogger):
        def log(self, severity: Any, message: str) -> None:
            if severity in (severities.INTERNAL_ERROR, severities.ERROR):
                errors.append(message)
            # Errors are raised, so they need not be shown too.
            _log.log(
                logging.WARNING if severity == severities.WARNING else logging.DEBUG, "TensorRT: %s", message
            )

    return Logger()

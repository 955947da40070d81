"""What ships on the robot. Imports are relative, so this folder can be copied into another package."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import BackendError, ModelError

if TYPE_CHECKING:
    from .tracker import MultiTracker, Tracker

__all__ = ["BackendError", "ModelError", "MultiTracker", "Tracker"]


def __getattr__(name: str) -> Any:
    """The trackers load on first use, so that `siamedge doctor` can use the rest where OpenCV is broken."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".tracker", __name__), name)

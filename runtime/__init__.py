"""What ships on the robot. Imports are relative, so this folder can be copied into another package."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

_MODULE_OF = {
    "BackendError": ".errors",
    "ModelError": ".errors",
    "MultiTracker": ".tracker",
    "State": ".tracking.states",
    "Tracker": ".tracker",
    "TrackerConfig": ".config",
}
__all__ = ["BackendError", "ModelError", "MultiTracker", "State", "Tracker", "TrackerConfig"]

if TYPE_CHECKING:
    from .config import TrackerConfig
    from .errors import BackendError, ModelError
    from .tracker import MultiTracker, Tracker
    from .tracking.states import State
elif __name__ == "runtime" and (Path(__file__).parents[1] / "siamedge" / "runtime_alias.py").is_file():
    # Imported from a checkout's root. A copy elsewhere stays a package of its own.
    import_module("siamedge.runtime_alias").install()
else:

    def __getattr__(name: str) -> object:
        """Load the public names on first use, so that `siamedge doctor` runs where OpenCV is broken."""
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_MODULE_OF[name], __name__), name)

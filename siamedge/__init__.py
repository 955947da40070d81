"""A fast Siamese object tracker for robots and drones."""

from pathlib import Path
from typing import TYPE_CHECKING

# A wheel puts runtime/, export/, calib/ and benchmarks/ inside this package. A checkout has them beside it.
_FOLDER = Path(__file__).resolve().parent
if (_FOLDER.parent / "alias" / "video.pyi").is_file():
    __path__[:] = [str(_FOLDER), str(_FOLDER.parent)]

if TYPE_CHECKING:
    from .runtime import BackendError, ModelError, MultiTracker, State, Tracker, TrackerConfig
else:
    from .runtime import __getattr__  # noqa: F401

__version__ = "0.1.0"
__all__ = ["BackendError", "ModelError", "MultiTracker", "State", "Tracker", "TrackerConfig"]

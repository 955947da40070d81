"""What ships on the robot. Imports are relative, so this folder can be copied into another package."""

from .errors import BackendError, ModelError
from .tracker import MultiTracker, Tracker

__all__ = ["BackendError", "ModelError", "MultiTracker", "Tracker"]

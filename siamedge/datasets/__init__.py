"""Read the field's data sets into one form."""

from .layouts import read_dataset
from .sequence import Sequence

__all__ = ["Sequence", "read_dataset"]

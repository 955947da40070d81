"""Read the field's data sets into one form."""

from .layouts import holds_labels, read_dataset
from .people import single_targets
from .sequence import Sequence

__all__ = ["Sequence", "holds_labels", "read_dataset", "single_targets"]

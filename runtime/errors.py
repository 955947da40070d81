"""The errors that a caller may want to tell apart."""


class ModelError(ValueError):
    """A model folder is missing, damaged, mismatched or made for another machine."""


class BackendError(RuntimeError):
    """A backend cannot run here, or failed while running."""

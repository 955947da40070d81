"""CUDA and TensorRT. Their bindings are imported on first use, so this package loads on any machine."""

from .driver import gpu_present

__all__ = ["gpu_present"]

"""Calibration crops, activation ranges, Q/DQ graphs and the accuracy check."""

from .quantize import Calibration, calibrate, quantize_model

__all__ = ["Calibration", "calibrate", "quantize_model"]

"""Calibration crops, activation ranges, Q/DQ graphs and the accuracy check."""

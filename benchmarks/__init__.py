"""Data set readers, protocols, metrics and timing."""

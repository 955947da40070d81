"""The checks of `siamedge doctor`."""

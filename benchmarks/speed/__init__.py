"""Time trackers on this machine."""

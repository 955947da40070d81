"""Tracking a video from the command line: the loop, drawing, the window and the output files."""

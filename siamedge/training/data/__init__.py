"""From data sets on disk to batches of training pairs."""

"""The state of one target, and how it is followed, lost and found again."""

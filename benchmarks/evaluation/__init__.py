"""Run trackers over a data set under one of the field's protocols, and score the result files."""

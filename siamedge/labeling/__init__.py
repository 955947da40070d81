"""Turn raw video into a model-labeled data set."""

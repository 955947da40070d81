"""PyTorch networks, losses, training pairs and the training loop."""

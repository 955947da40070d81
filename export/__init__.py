"""Checkpoints to ONNX, and ONNX to TensorRT engines."""

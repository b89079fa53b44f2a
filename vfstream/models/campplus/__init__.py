"""Rewrites an ONNX export of CAM++ as a much faster graph. Only the child process of `models.network` imports it."""

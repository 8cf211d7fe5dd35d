"""Writes the ONNX graphs of a bundle, node by node, from a model's weights."""

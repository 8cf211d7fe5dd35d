"""Turns PyTorch code, with its backward pass, into ONNX that takes any batch and length."""

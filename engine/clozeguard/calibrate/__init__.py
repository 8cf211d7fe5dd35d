"""Thresholds from ordinary traffic. None of it needs PyTorch."""

"""Measures clozeguard against PyTorch."""

"""Measures clozeguard: against PyTorch, other detectors, and the papers' attacks."""

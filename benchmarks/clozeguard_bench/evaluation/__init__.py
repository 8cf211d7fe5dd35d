"""Compares detectors on one footing: the same texts, folds, thresholds and measures."""

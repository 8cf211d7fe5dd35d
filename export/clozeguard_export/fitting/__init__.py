"""Fits the guard's gate and heads, and the paper's classifiers."""

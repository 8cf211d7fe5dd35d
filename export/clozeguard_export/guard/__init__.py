"""Fits the gate and the heads of the guard profile."""

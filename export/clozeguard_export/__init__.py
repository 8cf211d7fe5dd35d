"""Offline tools that make and calibrate a bundle."""

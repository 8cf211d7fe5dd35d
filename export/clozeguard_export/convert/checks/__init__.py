"""Checks of a new bundle against the models that it came from."""

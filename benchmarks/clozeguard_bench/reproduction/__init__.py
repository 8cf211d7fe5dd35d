"""Runs the experiments of the two papers, and picks up where it stopped."""

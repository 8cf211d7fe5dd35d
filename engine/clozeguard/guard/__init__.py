"""The guard. Start with `examine`."""

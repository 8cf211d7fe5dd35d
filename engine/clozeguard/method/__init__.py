"""The method. Start with `profiles`, then `pipeline`."""

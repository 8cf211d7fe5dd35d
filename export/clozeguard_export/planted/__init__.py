"""Trains the head that tells, from a masked model's states, which word of a text was planted."""

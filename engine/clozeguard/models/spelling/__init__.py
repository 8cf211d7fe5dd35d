"""Reads a text as a person does. `weights` is the model of disguises, and `reader` applies it."""

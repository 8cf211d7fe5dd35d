"""What a text says to a person. No model runs here. Start with `words`, then `reader`."""

"""The `attack`, `evaluate`, `reproduce` and `bench` commands."""

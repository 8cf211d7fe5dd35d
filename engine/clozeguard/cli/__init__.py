"""The `clozeguard` command."""

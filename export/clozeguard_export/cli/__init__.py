"""The `export` and `calibrate` commands."""

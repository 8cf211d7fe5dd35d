"""Times the engine beside its rivals."""

"""The guard profile: a gate, then GradMLMD's stages, scored by fitted heads."""

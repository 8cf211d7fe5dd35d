"""The stages that the guard profile adds to GradMLMD's."""

"""Attacks on a bundle's classifier, each built from a goal, constraints, changes and a search."""

"""Runs graphs on the CUDA execution provider, through pinned buffers."""

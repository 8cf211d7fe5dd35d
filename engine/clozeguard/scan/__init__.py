"""Bulk scans: from a file of texts to a file of verdicts."""

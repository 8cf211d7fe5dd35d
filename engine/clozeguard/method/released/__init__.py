"""Stages that only the stored calibrations of earlier releases need. Nothing new gets them."""

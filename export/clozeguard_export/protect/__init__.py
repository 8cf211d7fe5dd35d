"""From a classifier and unlabelled texts to a calibrated bundle and a report. Start with `run`."""

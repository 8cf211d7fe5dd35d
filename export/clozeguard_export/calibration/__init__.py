"""Fits a guard and sets its threshold. Start with `calibrator`. None of it needs PyTorch."""

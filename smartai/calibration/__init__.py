"""Calibrators, thresholds and calibration statistics."""

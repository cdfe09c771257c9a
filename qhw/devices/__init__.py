"""Devices: calibration snapshots, and the noise that they imply."""

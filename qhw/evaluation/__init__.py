"""Scoring kernels against classical baselines."""

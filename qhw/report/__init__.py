"""Figures and pages, from a stored run alone."""

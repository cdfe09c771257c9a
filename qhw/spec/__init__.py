"""Specs: strict models, read from YAML 1.2."""

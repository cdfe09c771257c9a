"""Circuits: feature maps, the compute-uncompute template, and its places on a chip."""

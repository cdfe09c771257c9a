"""Simulators that work on whole tables of angles: state vectors, noisy states and matrix product states."""

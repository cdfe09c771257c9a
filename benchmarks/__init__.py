"""Run one with `python -m benchmarks.NAME` from the project's root. docs/benchmarks.md has the figures."""

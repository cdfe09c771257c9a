"""Ways to measure a kernel: what to run, and how to read it."""

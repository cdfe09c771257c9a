"""Many specs from one: their points, the workers that run them, and their summary."""

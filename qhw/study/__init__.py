"""A spec made concrete: its data, its embedding, and what identifies its measurement."""

"""The parts of a paper, as LaTeX, from a stored run or sweep."""

"""Getting counts onto the disk. Nothing else spends QPU time."""

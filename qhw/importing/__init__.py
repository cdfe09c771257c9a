"""Counts and Gram matrices that were measured elsewhere: their files, and the run folder that they become."""

"""Finds phrases in the words of an output folder, with no index."""

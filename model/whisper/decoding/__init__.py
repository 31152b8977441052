"""Turns encoder features into tokens, on any engine."""

"""Finds out who speaks when, and what each speaker is called."""

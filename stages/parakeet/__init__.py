"""Parakeet as a recogniser: its stages, and where it leaves a passage to Whisper."""

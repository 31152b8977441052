"""Whisper as a recogniser: the stages from a window's samples to its timed words."""

"""Whisper's engine for CPUs, written in Numba."""

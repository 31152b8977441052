"""The engine for CPUs, written in Numba."""

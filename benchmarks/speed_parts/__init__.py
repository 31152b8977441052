"""The parts of benchmarks.speed. Each prints its figures and checks, and returns the figures."""

"""Benchmarks of speed, memory and accuracy. Each compares figures taken within one run."""

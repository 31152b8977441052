"""Runs a graph of stages: the contract, the runner, shards, statistics and the Arrow cache."""

"""The networks and their engines. `cpu` and `mlx` hold what networks share."""

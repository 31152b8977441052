"""The eight stages, their cache and the output folder. Nothing here imports Prefect."""

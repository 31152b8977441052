"""The commands that look after an output folder and a cache. None needs a model."""

"""The commands other than `run`. `correct` and `redo` may need a model, and the rest never do."""

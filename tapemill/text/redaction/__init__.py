"""Takes secrets out of rows, corrections and edited files. It needs no model."""

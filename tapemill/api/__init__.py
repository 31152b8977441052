"""The functions that `tapemill` exports."""

"""Turns a recording's results into rows, in the file's own time."""

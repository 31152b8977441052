"""The output folder: its tables, and the commits that change them."""

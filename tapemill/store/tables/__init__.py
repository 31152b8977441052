"""The Parquet tables of an output folder, and the commits that change them."""

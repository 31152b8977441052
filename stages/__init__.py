"""The stages, a module or a package each. `pipeline.py` lists them."""

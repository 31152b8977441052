"""The output folder as a whole: its catalogue, and all that is made to agree with that."""

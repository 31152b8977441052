"""Times a person's text against a recording."""

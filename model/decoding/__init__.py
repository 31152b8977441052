"""From encoder features to tokens, on any engine."""

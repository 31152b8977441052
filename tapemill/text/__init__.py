"""Words and segments, and all that is done to text without a model."""

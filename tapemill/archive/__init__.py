"""One run over an archive: what needs work, the work, and the rows that come of it."""

"""Reads the files that people write: transcripts, rules, glossaries, patterns and RTTM."""

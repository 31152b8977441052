"""Subtitles and text files, made from a recording's rows alone."""

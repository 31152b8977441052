"""Turns a window's tokens into timed words, drops the invented ones, and finds what got none."""

"""The arithmetic under the CPU engine.

Every sum has a fixed order and every scale belongs to one row, so a row's result never depends
on the rows beside it, on the tile or on the thread that computes it.
"""

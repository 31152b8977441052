"""The arithmetic that networks share on a CPU, written in Numba.

Every sum has a fixed order and every scale belongs to one row, so a row's result never depends
on the rows beside it, on the tile or on the thread that computes it.
"""

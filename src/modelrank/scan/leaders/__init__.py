"""Figures that need the rows of a few candidates side by side and in order, which no sum can give."""

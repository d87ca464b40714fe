"""The diagnostics: figures that need the rows of a few candidates side by side and in order, which no sum can give.

`diagnose` makes the pass, `side_by_side` lays out a task's rows, and `lift`, `slices` and `grid` make tables of them.
"""

"""The only code that reads the values of rows. It compares them with a reference, and reduces them to sums.

`gather` makes the passes in order. `plan` cuts a pass into tasks and reads a task's rows, `match` finds each row in
its reference, `reduce` turns rows into counts and sums, and `leaders` lays a few candidates side by side.
"""

"""Cuts a pass over the rows into tasks, and reads the rows of a task batch by batch."""

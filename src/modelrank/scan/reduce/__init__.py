"""Reduces the matched rows of each group to counts of faults and to sums."""

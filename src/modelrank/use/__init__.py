"""Applies a choice to new rows, and later judges it by what happened."""

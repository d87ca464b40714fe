"""Finds the column that plays each role."""

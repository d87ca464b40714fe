"""Finds the reference of each cell, and matches rows to it by their ids."""

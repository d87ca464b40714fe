"""Finds the data files behind a path or URL, and opens them."""

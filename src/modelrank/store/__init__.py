"""Stores runs in an output folder, and serves them to SQL."""

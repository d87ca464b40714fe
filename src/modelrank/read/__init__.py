"""Turns files and frames into pieces of one canonical form."""

"""Matches rows to a reference by their ids. Other code goes through `reference` alone."""

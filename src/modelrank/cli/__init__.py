"""The command line, and how it shows results."""

"""The scheduled run: its config file and its cluster."""

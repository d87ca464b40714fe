"""The vocabulary that every step shares: roles, labels, settings, limits, errors and the tables between steps."""

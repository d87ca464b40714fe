"""The vocabulary that every step shares: roles, settings, losses, figures, rules and the tables between steps."""

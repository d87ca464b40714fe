"""A ranking in words and short tables, for the terminal, a notebook and the report."""

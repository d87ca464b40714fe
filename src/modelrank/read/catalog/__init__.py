"""Takes stock of the input, from its labels alone: which candidates there are, and where their rows lie."""

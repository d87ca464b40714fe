"""The steps in order. Each takes plain data from the one before, and none holds a way back."""

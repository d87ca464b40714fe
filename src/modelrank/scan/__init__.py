"""The only code that sees observation rows. It compares them with a reference and reduces them to sums."""

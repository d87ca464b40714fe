"""From one row of sums per candidate to figures, ranks and tests."""

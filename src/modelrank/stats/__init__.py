"""The statistics, as definitions: losses, families, likelihoods, sums, figures, flags and policies."""

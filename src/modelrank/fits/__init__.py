"""Residual tables from fitted statsmodels models. statsmodels itself is never imported."""

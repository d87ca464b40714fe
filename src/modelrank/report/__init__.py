"""The HTML report, made from a published run alone."""

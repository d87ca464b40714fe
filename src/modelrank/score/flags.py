"""What each flag means, in the words that the terminal and the report show."""

FLAG_MEANINGS = {
    "excluded": "it breaks the contract, so it is not ranked",
    "no_holdout": "it has no test rows, which the criterion needs",
    "no_leverage": "it has no leverage, which the criterion needs",
    "no_residual_df": "it has too many parameters for its number of rows",
    "not_least_squares": "its sums of squares do not add up, so it gets no F test",
    "overfit": "its R² on unseen rows is more than 0.2 below its adjusted R²",
    "perfect_fit": "it has no error at all; check that no predictor leaks the response",
    "rows_unverified": "it is ranked from a summary, so its rows could not be compared",
    "tied": "another has the same score; fewer parameters, then the id, decide",
    "unit_leverage": "some row decides its own fit, so it has no predicted R²",
}

"""Figures that are skipped for want of rows are those that would have been null."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import modelrank
from modelrank.stats import evaluation

RNG = np.random.default_rng(0)
Y = RNG.poisson(5, 60) + 1.0


@pytest.mark.parametrize("splits", [["train"], ["test"], ["train", "test"], ["validation", "test"]])
@pytest.mark.parametrize("declared", [{}, {"log_lik": -120.0, "n_parameters": 2}])
def test_skipping_changes_no_figure(splits, declared, monkeypatch):
    rows = pl.DataFrame({"row_id": range(60), "y": Y, "split": np.resize(splits, 60)})
    fits = [
        rows.with_columns(model_id=pl.lit(name), fitted=Y * share + 6 * (1 - share), leverage=1 / 30, **declared)
        for name, share in {"a": 0.1, "b": 0.2}.items()
    ]
    settings = {"family": "poisson", "rank_by": "holdout_deviance" if "test" in splits else "loo_deviance"}
    skipping = modelrank.rank(pl.concat(fits), **settings).workings
    layers = evaluation._layers
    every_family = frozenset(figure.family for figure in evaluation.FIGURES.values())
    monkeypatch.setattr(evaluation, "_layers", lambda names, *_: layers(names, frozenset(), every_family, False))
    assert_frame_equal(modelrank.rank(pl.concat(fits), **settings).workings, skipping, check_exact=True)

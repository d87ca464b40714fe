"""Each segment has its own criterion and loss, so only a change of its own explains a change of its choice."""

import numpy as np
import polars as pl
import pytest

import modelrank
from support import query

MEAN = np.random.default_rng(0).uniform(1, 9, 200)
ROWS = pl.DataFrame({"row_id": range(200), "y": np.random.default_rng(1).poisson(MEAN)})


def segment(area, family, winner):
    return pl.concat(
        ROWS.with_columns(area=pl.lit(area), family=pl.lit(family), model_id=pl.lit(name), fitted=MEAN * factor)
        for name, factor in {"a": 2.0, "b": 2.0, winner: 1.0}.items()
    )


@pytest.fixture(scope="module")
def causes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("out")
    first = [segment("same", "gaussian", "a"), segment("other", "gaussian", "a")]
    second = [segment("same", "gaussian", "b"), segment("other", "poisson", "b")]
    for night in (first, second):
        modelrank.rank(night, by="area", out_of_sample=True).publish(folder)
    return dict(query(folder, "select area, cause from changes"))


def test_a_segment_with_another_loss_has_other_settings(causes):
    assert causes["other"] == "settings_changed"


def test_its_neighbour_has_not(causes):
    assert causes["same"] == "better"

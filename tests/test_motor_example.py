"""The motor claims example, read as a pricing review would."""

import shutil

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import modelrank
from support import ROOT

TABLE = ROOT / "data" / "motor" / "residuals.parquet"


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("motor")
    shutil.copytree(TABLE.parent, folder / "data" / "motor")
    shutil.copytree(ROOT / "pipelines", folder / "pipelines")
    return modelrank.run(folder / "pipelines" / "motor.toml")


@pytest.fixture(scope="module")
def validation():
    return pl.read_parquet(TABLE).filter(split="validation").cast({pl.Float32: pl.Float64})


def test_the_table_holds_the_claims_of_the_policies():
    policies = pl.read_parquet(TABLE.with_name("policies.parquet"))
    assert pl.read_parquet(TABLE)["claims", "exposure"].rows() == policies["numclaims", "exposure"].rows()


def test_the_slices_are_those_of_the_validation_rows(result, validation):
    years = pl.sum("exposure")
    by_area = validation.group_by(level="area")
    due = by_area.agg(weight=years, actual=pl.sum("claims") / years, expected=pl.sum("glm") / years).sort("level")
    assert_frame_equal(result.slices.filter(model_id="glm", slice="area").select(due.columns), due)


def test_no_cell_of_the_tariff_is_parted_between_bands(result, validation):
    cells = validation.group_by("area", "vehicle_age").agg(pl.len(), rate=pl.sum("tariff") / pl.sum("exposure"))
    band_ends = result.lift.filter(model_id="tariff")["n_rows"].cum_sum()
    assert set(band_ends) < set(cells.sort("rate")["len"].cum_sum())

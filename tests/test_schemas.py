"""The published Pandera schemas, and that it is Pandera which enforces the contract."""

import math

import pandera.polars as pa
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandera.errors import SchemaErrors

import modelrank
from modelrank.contract.rules import Breach, Rulebook
from modelrank.core.tables import PerCandidate
from modelrank.schemas import Residuals, SelectionTable
from support import candidates, changed, without

CLEAN = candidates(12, weighted=True).with_columns(family=pl.lit("gaussian"))
FAULTS = {
    "missing_rows": lambda model, row: without(CLEAN, model, row),
    "duplicate_rows": lambda model, row: CLEAN.vstack(CLEAN.filter(model_id=model, row_id=row)),
    "response_differs": lambda model, row: changed(CLEAN, model, row, y=pl.col("y") * (1 + 1e-12)),
    "weights_differ": lambda model, row: changed(CLEAN, model, row, sample_weight=9.0),
    "invalid_value": lambda model, row: changed(CLEAN, model, row, fitted=math.inf),
}


def failed_checks(schema, frame):
    try:
        schema.validate(frame, lazy=True)
    except SchemaErrors as report:
        return set(report.failure_cases["check"])
    return set()


def broken_rules(frame, **settings):
    return set(modelrank.rank(frame, on_violation="exclude", **settings).violations["rule"])


def test_a_sound_residual_table_passes():
    assert failed_checks(Residuals, CLEAN) == set()


@given(st.sampled_from(list(FAULTS)), st.sampled_from(["m0", "m3"]), st.integers(0, 11))
def test_the_schema_and_the_ranking_name_the_same_rule(rule, model, row):
    frame = FAULTS[rule](model, row)
    assert failed_checks(Residuals, frame) == broken_rules(frame) == {rule}


def test_the_failure_cases_are_the_rows_at_fault():
    with pytest.raises(SchemaErrors) as report:
        Residuals.validate(FAULTS["response_differs"]("m1", 3), lazy=True)
    assert report.value.failure_cases["index"].to_list() == [15]


def test_segments_and_the_row_id_can_be_named():
    areas = [candidates(n, seed=n, n_models=n // 4).with_columns(area=n) for n in (8, 12)]
    assert (
        failed_checks(Residuals.keyed(by="area", row_id="policy"), pl.concat(areas).rename({"row_id": "policy"}))
        == set()
    )


def test_test_rows_are_compared_among_themselves():
    splits = [
        CLEAN.with_columns(pl.col("y") + shift, split=pl.lit(name)) for shift, name in enumerate(("train", "test"))
    ]
    assert failed_checks(Residuals, pl.concat(splits)) == set()


@pytest.fixture(scope="module")
def selection():
    return modelrank.rank(pl.concat(CLEAN.with_columns(area=area) for area in (1, 2)), by="area")


def test_the_stored_selection_table_passes(selection, tmp_path):
    selection.publish(tmp_path)
    assert failed_checks(SelectionTable, pl.read_parquet(tmp_path / "selection.parquet")) == set()


@pytest.mark.parametrize(
    ("damage", "check"),
    [
        ({"model_id": pl.lit("m")}, "one_row_for_each_candidate"),
        ({"aic": math.nan}, "no_nan"),
        ({"rank": pl.col("rank") + 1}, "ranks_count_from_one"),
        ({"rank": pl.lit(None, pl.Int64), "flags": pl.col("flags").list.head(0)}, "unranked_is_flagged"),
        ({"selected": True, "reason": pl.lit("best")}, "one_choice_with_a_reason"),
    ],
)
def test_a_damaged_selection_table_fails_the_check_that_is_named(selection, damage, check):
    assert failed_checks(SelectionTable, selection.table.with_columns(**damage)) == {check}


@pytest.mark.parametrize("rule", FAULTS)
def test_without_pandera_no_rule_would_be_enforced(monkeypatch, rule):
    monkeypatch.setattr(pa.DataFrameSchema, "validate", lambda schema, frame, **options: frame)
    assert broken_rules(FAULTS[rule]("m3", 3)) == set()


def test_a_check_that_cannot_run_does_not_pass():
    rulebook = Rulebook(PerCandidate, [Breach("typo", pl.col("absent") > 0, "", "")])
    with pytest.raises(SchemaErrors, match="typo"):
        rulebook.violations(pl.DataFrame({"segment": "", "model_id": "m"}))

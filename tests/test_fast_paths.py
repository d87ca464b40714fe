"""Each quick way of doing something is held to the plain way."""

import multiprocessing
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import modelrank
from modelrank.core.ordering import beside, in_order_of, text_ranks, with_constants
from modelrank.core.settings import Settings
from modelrank.core.tuning import Tuning
from modelrank.core.workers import Workers, on_threads
from modelrank.read.catalog.catalog import catalogue, open_tables
from modelrank.read.formats.text import _as_plain_integers
from modelrank.read.ids.alike import numbered
from modelrank.read.inputs import Input
from modelrank.scan.leaders.order import sorted_within
from modelrank.scan.leaders.side_by_side import Rows
from modelrank.scan.plan.shares import shares
from modelrank.scan.reduce.id_ranks import ranks_of_repeated
from modelrank.steps.rank import Sources, rank_residuals

TEXTS = st.lists(st.none() | st.text("abé", max_size=2), min_size=1, max_size=20)
MODELS = ["a", "b", "c", "d"]
SMALL = Tuning(piece_rows=90, batch_rows=70, short_stretch=4, bytes_per_kept_row=9, smallest_task=40, usual_task=120)
WIDE = {"candidates": MODELS, "row_id": ["ds", "cutoff"]}


def backtest(seed, n_series=6):
    """Three windows of eight days. Each series has other leaders."""
    rng = np.random.default_rng(seed)
    series, window, day = np.indices((n_series, 3, 8)).reshape(3, -1)
    cutoff = np.datetime64("2026-01-01") + 8 * window
    y = rng.normal(size=len(day))
    fitted = {name: y + rng.uniform(0.1, 2, n_series)[series] * rng.normal(size=len(y)) for name in MODELS}
    return pl.DataFrame({"series": series.astype(str), "ds": cutoff + day + 1, "cutoff": cutoff, "y": y, **fitted})


@given(TEXTS)
def test_text_ranks_are_dense_ranks(texts):
    texts = pl.Series(texts, dtype=pl.String)
    assert text_ranks(texts).tolist() == texts.rank("dense").fill_null(0).to_list()


@given(TEXTS)
def test_a_table_is_put_in_order_as_by_a_stable_sort(texts):
    table = pl.DataFrame({"key": pl.Series(texts, dtype=pl.String), "empty": None}).with_row_index()
    assert_frame_equal(in_order_of(table, ["key"]), table.sort("key", nulls_last=True, maintain_order=True))


@given(TEXTS, TEXTS, st.booleans())
def test_a_table_is_set_beside_another_as_by_a_join(texts, other_texts, is_row_for_row):
    other = pl.DataFrame({"key": pl.Series(other_texts, dtype=pl.String)}).drop_nulls().unique().with_row_index()
    table = other.select("key") if is_row_for_row else pl.DataFrame({"key": pl.Series(texts, dtype=pl.String)})
    assert_frame_equal(beside(table, other, ["key"]), table.join(other, on="key", how="left", maintain_order="left"))


@given(TEXTS, st.integers(1, 3))
def test_repeated_keys_in_the_order_of_the_other_table_need_no_join(texts, n_repeats):
    other = pl.DataFrame({"key": pl.Series(texts, dtype=pl.String)}).drop_nulls().unique().with_row_index()
    table = other[["key"]][np.repeat(np.arange(other.height), n_repeats)]
    assert_frame_equal(beside(table, other, ["key"]), table.join(other, on="key", how="left", maintain_order="left"))


@given(TEXTS, st.integers(1, 4))
def test_keys_are_numbered_as_they_first_come(texts, n_repeats):
    texts = [text for text in texts for _ in range(n_repeats)]
    distinct = list(dict.fromkeys(texts))
    firsts, numbers = numbered(pl.DataFrame({"key": pl.Series(texts, dtype=pl.String)}))
    assert (list(firsts), list(numbers)) == (list(map(texts.index, distinct)), list(map(distinct.index, texts)))


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(-2, 3)), min_size=1, max_size=40), st.booleans())
@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float64, pl.Date])
def test_repeated_ids_are_ranked_as_by_sorting(dtype, pairs, is_sorted):
    pairs = sorted(pairs) if is_sorted else pairs * 2
    rows = pl.DataFrame(pairs, ["owner", "id"], orient="row").cast({"id": dtype})
    assert ranks_of_repeated(rows).tolist() == list(map(sorted(set(pairs)).index, pairs))


def test_constants_change_no_value():
    table = pl.DataFrame({"row": np.arange(20_000)}).with_columns(one=pl.col("row") * 0, text=pl.lit("a"), nan=np.nan)
    table = table.with_columns(pl.when(pl.col("row") != 7).then(pl.col("one", "text", "nan")).name.prefix("nearly_"))
    assert_frame_equal(with_constants(table), table, check_exact=True)


def test_a_tall_table_of_candidates_gives_the_bits_of_its_short_parts():
    """Only a tall one holds its constant columns as constants."""
    table = backtest(0, 2_600)
    parts = [table, table[: table.height // 2], table[table.height // 2 :]]
    whole, *halves = (modelrank.rank(each, by="series", columns=WIDE, out_of_sample=True).table for each in parts)
    in_parts = pl.concat(halves).sort("segment", "rank")
    assert_frame_equal(whole.drop("blend_weight"), in_parts.drop("blend_weight"), check_exact=True)


def test_a_task_that_reads_part_of_a_piece_keeps_the_positions_of_its_rows(tmp_path):
    table = backtest(0).drop("ds", "cutoff").with_columns(a=pl.when(pl.int_range(pl.len()) != 140).then("a"))
    table.to_pandas().to_parquet(tmp_path / "rows.parquet", row_group_size=10)
    asked = Settings(by="series", columns={"candidates": MODELS}, out_of_sample=True, on_violation="exclude")
    found, _ = rank_residuals(Sources(tmp_path), asked, Workers(tuning=SMALL))
    assert found.violations["segment", "model_id", "examples"].rows() == [("series=5", "a", ["140"])]
    errors = table.group_by("series").agg(((pl.col("y") - pl.col("b")) ** 2).sum()).sort("series")["y"]
    assert found.table.filter(model_id="b")["holdout_deviance"].to_list() == pytest.approx(errors.to_list())


@given(st.lists(st.floats(allow_nan=False) | st.sampled_from([1.0, np.nextafter(1, 2), -0.0]), min_size=1))
def test_one_cell_is_sorted_to_the_last_bit(values):
    values = np.array(values)
    order = sorted_within(values, Rows(np.array([len(values)]), values, None, None))
    assert (sorted(order), values[order].tolist()) == (list(range(len(values))), sorted(values))


@settings(max_examples=300)
@given(st.lists(st.none() | st.integers(-(2**63), 2**63).map(str) | st.text("0019-+ .e", max_size=3), max_size=4))
def test_integers_are_plain_if_they_give_back_their_text(texts):
    cells = pl.Series(texts, dtype=pl.String)
    is_plain = cells.cast(pl.Int64, strict=False).cast(pl.String).equals(cells)
    assert (_as_plain_integers(cells) is not None) == is_plain


@settings(max_examples=8)
@given(st.integers(0, 2**32), st.booleans(), st.sampled_from([["series", "ds"], ["ds", "series"]]))
def test_fast_paths_and_workers_change_no_bit_of_a_backtest_or_its_diagnostics(seed, is_wide, order):
    table = backtest(seed)
    if not is_wide:
        table = table.unpivot(
            MODELS, index=["series", "ds", "cutoff", "y"], variable_name="model_id", value_name="fitted"
        )
    asked = Settings(by="series", columns=WIDE if is_wide else {"row_id": WIDE["row_id"]}, out_of_sample=True)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(3) as threads:
        table.sort(order, maintain_order=True).write_parquet(Path(folder, "rows.parquet"), row_group_size=50)
        usual, general = (
            rank_residuals(Sources(folder), asked, workers, diagnoses=True)[0]
            for workers in (Workers(tuning=SMALL), Workers(threads, tuning=replace(SMALL, fast_paths=False)))
        )
    for name in ("table", "lift", "double_lift"):
        assert_frame_equal(getattr(usual, name), getattr(general, name), check_exact=True)


def test_blocks_are_the_same_whether_their_rows_are_neighbours_or_scattered():
    table = backtest(0)
    is_scattered = pl.col("series").is_in(["1", "4"])
    scattered = table.sort("series", pl.when(is_scattered).then(pl.col("ds") - pl.col("cutoff")), "ds")
    found = [modelrank.rank(each, by="series", columns=WIDE, out_of_sample=True).table for each in (table, scattered)]
    assert found[0]["p_worse"].null_count() == 0
    assert_frame_equal(*found, rel_tol=1e-9)


@pytest.mark.parametrize("order", [["series", "ds"], ["ds", "series"]])
def test_tasks_are_even_though_every_cut_shares_a_piece(order):
    tuning = replace(SMALL, piece_rows=700)
    workers = Workers(ThreadPoolExecutor(1), tuning=tuning)
    asked = Settings(by="series", columns=WIDE, out_of_sample=True)
    catalog = catalogue(open_tables(Input("table", backtest(0, 200).sort(order), tuning), None, asked), asked, workers)
    groups = catalog.groups.with_columns(reference=pl.min("group").over("cell")).sort("group")
    plan = shares(catalog.layout, groups["group"].to_numpy(), groups["reference"].to_numpy(), workers, 1, False)
    sizes = [len(share) for share in plan]
    assert len(sizes) > 1
    assert max(sizes) < 1.5 * min(sizes)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_gets_threads_of_its_own():
    on_threads(abs, range(9))
    child = multiprocessing.get_context("fork").Process(target=on_threads, args=(abs, range(9)), daemon=True)
    child.start()
    child.join(30)
    assert child.exitcode == 0

"""Properties of any input. A plain Python model of the contract is the oracle for every fast path."""

import math
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import modelrank
from modelrank.core.settings import Settings
from modelrank.core.tuning import Tuning
from modelrank.core.workers import Workers
from modelrank.read.ids.order import sort_keys
from modelrank.read.inputs import Input
from modelrank.read.residuals import read_residuals
from modelrank.scan.match.index import NOT_FOUND, KeyIndex, hashed
from modelrank.steps import rank_residuals
from support import assert_same, candidates, changed, ranking, rows

seeds = st.integers(0, 2**32)
KEYS = {
    "row number": pl.col("row_id") - 5,
    "integer": pl.col("row_id") * 7919,
    "text": pl.format("policy-number-{}", "row_id"),
    "date": pl.col("row_id").cast(pl.Date),
}
ORDERS = {
    "as fitted": lambda frame, _: frame,
    "by model": lambda frame, _: frame.sort("model_id", maintain_order=True),
    "by row": lambda frame, _: frame.sort("row_id", maintain_order=True),
    "shuffled": lambda frame, seed: frame.sample(fraction=1, shuffle=True, seed=seed),
    "shuffled within": lambda frame, seed: frame.sample(fraction=1, shuffle=True, seed=seed).sort(
        "model_id", "area", maintain_order=True
    ),
}
FAULTS = {
    "drop": lambda row: row.clear(),
    "repeat": lambda row: pl.concat([row, row]),
    "rename": lambda row: row.with_columns(pl.col("row_id") + 30),
    "take the next id": lambda row: row.with_columns((pl.col("row_id") + 1) % 24),
    "nudge y": lambda row: row.with_columns(pl.col("y") * (1 + 1e-11)),
    "nudge weight": lambda row: row.with_columns(pl.col("sample_weight") * (1 + 1e-11)),
    "lose y": lambda row: row.with_columns(y=math.nan),
    "lose fitted": lambda row: row.with_columns(fitted=pl.lit(None, pl.Float64)),
}


# So small that a few hundred rows make many pieces, batches and tasks.
SMALL = Tuning(
    piece_rows=8,
    batch_rows=100,
    short_stretch=4,
    smallest_task=40,
    usual_task=120,
    rows_per_reference_row=2,
    task_bytes=150,
    worth_comparing=0,
    small_file_rows=0,
)


def rank_in_pieces(source, executor=None, shortcuts=True, tuning=SMALL, **settings):
    workers = Workers(executor, tuning=replace(tuning, shortcuts=shortcuts))
    return rank_residuals(source, None, Settings(**{"on_violation": "exclude", **settings}), workers)[0]


def blamed_in_pieces(source):
    with pytest.raises(modelrank.ContractError) as refusal:
        rank_in_pieces(source, on_violation="fail")
    return set(refusal.value.violations["model_id", "rule"].rows())


def two_areas(seed):
    return pl.concat(
        candidates(24, seed + offset, weighted=True, n_models=5).with_columns(area=pl.lit(area))
        for offset, area in enumerate("ab")
    )


@st.composite
def writers(draw):
    """Functions that store a table in some order, with some kind of id, in some files."""
    order, key, seed = ORDERS[draw(st.sampled_from(list(ORDERS)))], KEYS[draw(st.sampled_from(list(KEYS)))], draw(seeds)
    split, group_rows = draw(st.sampled_from([1000, 37, "model_id"])), draw(st.sampled_from([8, 12, 1000]))
    options = {"compression": draw(st.sampled_from(["none", "zstd"])), "use_dictionary": draw(st.booleans())}

    def write(frame, folder):
        frame = order(frame, seed).with_columns(row_id=key)
        for number, part in enumerate(frame.partition_by(split) if split == "model_id" else frame.iter_slices(split)):
            pq.write_table(part.to_arrow(), Path(folder, f"{number}.parquet"), row_group_size=group_rows, **options)

    return write


def plain_verdict(frame):
    """What the contract says of a table whose majority is sound."""
    expected = set()
    for (area,), segment in frame.group_by("area"):
        tables = {model: table.to_dicts() for (model,), table in segment.group_by("model_id")}
        forms = Counter(frozenset((r["row_id"], r["y"], r["sample_weight"]) for r in t) for t in tables.values())
        usual = {key: values for key, *values in forms.most_common(1)[0][0]}
        for model, table in tables.items():
            ids = [row["row_id"] for row in table]
            comparable = [row for row in table if row["row_id"] in usual] if len(set(ids)) == len(ids) else []
            broken = {
                "missing_rows": usual.keys() - set(ids),
                "extra_rows": set(ids) - usual.keys(),
                "duplicate_rows": len(set(ids)) < len(ids),
                "invalid_value": any(math.isnan(row["y"]) or row["fitted"] is None for row in table),
                "response_differs": any(abs(row["y"] - usual[row["row_id"]][0]) > 0 for row in comparable),
                "weights_differ": any(row["sample_weight"] != usual[row["row_id"]][1] for row in comparable),
            }
            expected |= {(f"area={area}", model, rule) for rule, is_broken in broken.items() if is_broken}
    return expected


@given(seeds, writers())
def test_order_and_files_change_nothing(seed, write):
    frame = two_areas(seed)
    with tempfile.TemporaryDirectory() as folder:
        write(frame, folder)
        found = rank_in_pieces(folder, by="area")
    assert_same(found, modelrank.rank(frame, by="area"))
    for area, model, rss in found.table["area", "model_id", "rss"].rows():
        own = frame.filter(area=area, model_id=model)
        assert rss == pytest.approx(math.fsum(own["sample_weight"] * (own["y"] - own["fitted"]) ** 2), rel=1e-13)


@given(
    seeds,
    writers(),
    st.dictionaries(
        st.integers(0, 4), st.tuples(st.sampled_from(list(FAULTS)), st.integers(0, 47)), min_size=1, max_size=2
    ),
)
def test_corrupted_cells_are_always_caught_and_blamed(seed, write, faults):
    frame = two_areas(seed)
    targets = {120 * (row // 24) + 24 * model + row % 24: fault for model, (fault, row) in faults.items()}
    for position, fault in sorted(targets.items(), reverse=True):
        frame = pl.concat([frame[:position], FAULTS[fault](frame[position]), frame[position + 1 :]])
    with tempfile.TemporaryDirectory() as folder:
        write(frame, folder)
        found = rank_in_pieces(folder, by="area").violations
    assert set(found["segment", "model_id", "rule"].rows()) == plain_verdict(frame)


@given(seeds, writers(), st.booleans())
def test_shortcuts_and_workers_change_no_bit(seed, write, is_broken):
    frame = changed(two_areas(seed), "m0", 3, y=0.0) if is_broken else two_areas(seed)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(3) as threads:
        write(frame, folder)
        usual = rank_in_pieces(folder, by="area")
        general = rank_in_pieces(folder, threads, shortcuts=False, by="area")
    assert_frame_equal(general.table, usual.table, check_exact=True)
    assert general.violations.equals(usual.violations)


@given(seeds, writers(), st.sampled_from(["poisson", "negative_binomial(2)", "tweedie(1.5)"]))
def test_shortcuts_and_workers_change_no_bit_of_a_deviance(seed, write, family):
    frame = two_areas(seed).with_columns(pl.col("y").abs().round(), pl.col("fitted").abs() + 1, family=pl.lit(family))
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(3) as threads:
        write(frame, folder)
        usual = rank_in_pieces(folder, by="area", rank_by="loo_deviance")
        general = rank_in_pieces(folder, threads, shortcuts=False, by="area", rank_by="loo_deviance")
    assert usual.table["deviance"].null_count() == 0
    assert_frame_equal(general.table, usual.table, check_exact=True)


@given(seeds, st.sampled_from(list(KEYS)), st.none() | st.sampled_from(list(FAULTS)), st.booleans())
def test_small_files_read_as_one_give_what_each_gives_alone(seed, key, fault, in_folders):
    frame, at = two_areas(seed), seed % 240
    if fault:
        frame = pl.concat([frame[:at], FAULTS[fault](frame[at]), frame[at + 1 :]])
    bundling = replace(SMALL, small_file_rows=100, fewest_bundled=2, piece_rows=70, batch_rows=1000)
    tunings = replace(bundling, small_file_rows=0), bundling
    with tempfile.TemporaryDirectory() as folder:
        for (area, model), part in frame.with_columns(row_id=KEYS[key]).group_by("area", "model_id"):
            path = Path(folder, *([f"area={area}", f"model_id={model}"] if in_folders else []))
            path.mkdir(parents=True, exist_ok=True)
            part.drop(["area"] if in_folders else []).write_parquet(path / f"{area}{model}.parquet")
        alone, as_one = (rank_in_pieces(folder, by="area", tuning=tuning) for tuning in tunings)
        read = [read_residuals(Input("table", folder, tuning), Settings(by="area"), ()) for tuning in tunings]
    assert len(read[0].pieces) == 10 > len(read[1].pieces)
    assert_frame_equal(as_one.table, alone.table, check_exact=True)
    assert as_one.violations.equals(alone.violations)


@given(seeds, writers())
def test_bins_are_those_of_the_rows_that_count(seed, write):
    weight = pl.when((pl.col("row_id") + seed % 7) % 24 > 9).then("sample_weight").otherwise(0.0)
    frame = two_areas(seed).with_columns(weight, pl.col("fitted").round(), family=pl.lit("gaussian")).drop("leverage")
    settings = Settings(by="area", pin="m3", out_of_sample=True)
    with tempfile.TemporaryDirectory() as folder:
        write(frame, folder)
        bins = rank_residuals(folder, None, settings, Workers(tuning=SMALL), diagnoses=True)[0].diagnostics
    for area in "ab":
        own = frame.filter(pl.col("sample_weight") > 0, area=area, model_id="m3")
        y, fitted = own["y", "fitted"].to_numpy().T
        cells = bins["residual_bins"].filter(segment=f"area={area}").drop("segment", "model_id")
        assert cells["n_rows"].sum() == len(y)
        for left, right, low, high, n_rows in cells.rows():
            inside = (left - 1e-12 <= fitted) & (fitted <= right + 1e-12) & (low <= y - fitted) & (y - fitted <= high)
            assert inside.sum() == n_rows


@given(seeds, st.floats(-1e4, 1e4), st.floats(1e-3, 1e6) | st.floats(-1e6, -1e-3))
def test_shifting_and_scaling_y_keeps_the_ranking(seed, shift, scale):
    frame = candidates(seed=seed)
    before, after = modelrank.rank(frame), modelrank.rank(frame.with_columns((pl.col("y", "fitted") + shift) * scale))
    assert ranking(after) == ranking(before)
    for name in ("adj_r2", "pred_r2", "p_worse"):
        assert after.table[name].to_list() == pytest.approx(before.table[name].to_list(), abs=1e-8)
    assert rows(after)["m1"]["rss"] == pytest.approx(rows(before)["m1"]["rss"] * scale**2)


@given(
    st.sampled_from(["", "e", "E-", "inf", "POL-", "May ", "a.", "-"]),
    st.lists(st.none() | st.text("0159", min_size=1, max_size=19), min_size=1, max_size=30),
)
def test_serial_numbers_are_ordered_as_any_text_is(word, numbers):
    def in_order(frame):
        return (
            frame.sort([pl.lit(key) for key in sort_keys(frame["id"], frame["owner"])], nulls_last=True)
            .filter(owner=0)["id"]
            .to_list()
        )

    serial = pl.DataFrame({"owner": 0, "id": word + pl.Series(numbers, dtype=pl.String)})
    assert in_order(serial) == in_order(serial.vstack(serial[0].with_columns(owner=1, id=pl.lit("no number"))))


def test_equal_statistics_prove_nothing(tmp_path):
    frame = candidates(n=8)
    for (model,), part in frame.group_by("model_id"):
        part.write_parquet(tmp_path / f"{model}.parquet", compression="uncompressed")
    assert_same(rank_in_pieces(tmp_path), modelrank.rank(frame))
    swapped = frame.filter(model_id="m2").with_columns(pl.col("y").reverse())
    swapped.write_parquet(tmp_path / "m2.parquet", compression="uncompressed")
    assert blamed_in_pieces(tmp_path) == {("m2", "response_differs")}


def test_equal_bytes_of_another_type_prove_nothing(tmp_path):
    for (model,), part in candidates(n=8).group_by("model_id"):
        unit = "ms" if model == "m1" else "us"
        part.cast({"row_id": pl.Datetime(unit)}).write_parquet(tmp_path / f"{model}.parquet")
    assert blamed_in_pieces(tmp_path) == {("m1", "missing_rows"), ("m1", "extra_rows")}


def test_a_fault_that_all_copies_share_is_counted_for_each(tmp_path):
    for (model,), part in candidates(n=8).group_by("model_id"):
        changed(part, model, 2, y=None).write_parquet(tmp_path / f"{model}.parquet")
    assert blamed_in_pieces(tmp_path) == {(f"m{p}", "invalid_value") for p in range(4)}


def test_colliding_hashes_do_not_confuse_rows():
    def weak(keys, seed):
        return hashed(keys, seed) % np.uint64(2**62 if seed else 3)

    ids, bounds = pl.Series([f"policy {n}" for n in range(41)]), (np.zeros(41, dtype=np.int64), np.full(41, 40))
    index = KeyIndex([ids[:40]], np.array([0]), np.array([40]), weak)
    assert index.find([ids.reverse()], *bounds).tolist() == [NOT_FOUND, *range(39, -1, -1)]


def test_copies_are_not_decoded(tmp_path):
    for (model,), part in candidates(n=8).group_by("model_id"):
        part.write_parquet(tmp_path / f"{model}.parquet")
    with mock.patch.object(
        pq.ParquetFile, "read_row_groups", autospec=True, side_effect=pq.ParquetFile.read_row_groups
    ) as read:
        rank_in_pieces(tmp_path, columns={"leverage": None})
    decoded = [set(call.kwargs["columns"]) for call in read.call_args_list]
    assert (decoded.count({"fitted"}), [columns for columns in decoded if {"y", "fitted"} <= columns]) == (4, [])

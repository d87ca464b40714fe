"""Properties of any input. A plain Python model of the contract is the oracle for every fast path."""

import math
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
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
from modelrank.read import parquet
from modelrank.read.pieces import Piece
from modelrank.scan import batches, coverage, index, keys, plan, runs, stretches
from support import assert_same, blamed, candidates, changed, ranking, rows, violations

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


@pytest.fixture(autouse=True, scope="module")
def small_pieces():
    """Sizes so small that a few hundred rows make many pieces, batches and tasks."""
    sizes = [(parquet, "PART_ROWS", 8), (parquet, "WORTH_COMPARING", 0)]
    sizes += [(plan, "_SMALLEST_TASK", 20), (plan, "_USUAL_TASK", 40)]
    sizes += [(plan, "_STATE_BYTES", 150), (plan, "_ROWS_PER_REFERENCE_ROW", 2), (stretches, "_SHORT_STRETCH", 4)]
    sizes += [(module, "BATCH_ROWS", 100) for module in (batches, coverage, index, runs)]
    with ExitStack() as stack:
        for module, name, size in sizes:
            stack.enter_context(mock.patch.object(module, name, size))
        yield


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
        found = modelrank.rank(folder, by="area")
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
        found = violations(folder, by="area")
    assert set(found["segment", "model_id", "rule"].rows()) == plain_verdict(frame)


@given(seeds, writers(), st.booleans())
def test_shortcuts_and_workers_change_no_bit(seed, write, is_broken):
    frame = changed(two_areas(seed), "m0", 3, y=0.0) if is_broken else two_areas(seed)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(3) as threads:
        write(frame, folder)
        usual = modelrank.rank(folder, by="area", on_violation="exclude")
        with (
            mock.patch.object(Piece, "is_stored_as", return_value=False),
            mock.patch.object(keys.HeldKeys, "are_at", return_value=False),
            mock.patch.object(keys.HeldKeys, "_are_distinct", return_value=False),
        ):
            general = modelrank.rank(folder, by="area", on_violation="exclude", executor=threads)
    assert_frame_equal(general.table, usual.table, check_exact=True)
    assert general.violations.equals(usual.violations)


@given(seeds, st.floats(-1e4, 1e4), st.floats(1e-3, 1e6) | st.floats(-1e6, -1e-3))
def test_shifting_and_scaling_y_keeps_the_ranking(seed, shift, scale):
    frame = candidates(seed=seed)
    before, after = modelrank.rank(frame), modelrank.rank(frame.with_columns((pl.col("y", "fitted") + shift) * scale))
    assert ranking(after) == ranking(before)
    for name in ("adj_r2", "pred_r2", "p_worse"):
        assert after.table[name].to_list() == pytest.approx(before.table[name].to_list(), abs=1e-8)
    assert rows(after)["m1"]["rss"] == pytest.approx(rows(before)["m1"]["rss"] * scale**2)


def test_copies_are_not_decoded_but_equal_statistics_prove_nothing(tmp_path):
    frame = candidates(n=8)
    for (model,), part in frame.group_by("model_id"):
        part.write_parquet(tmp_path / f"{model}.parquet", compression="uncompressed")
    with mock.patch.object(parquet.ParquetPart, "read", autospec=True, side_effect=parquet.ParquetPart.read) as read:
        modelrank.rank(tmp_path, columns={"leverage": None})
    assert {Path(call.args[0].file.path).stem for call in read.call_args_list if "y" in call.args[1]} == {"m0"}
    swapped = frame.filter(model_id="m2").with_columns(pl.col("y").reverse())
    swapped.write_parquet(tmp_path / "m2.parquet", compression="uncompressed")
    assert blamed(tmp_path) == {("m2", "response_differs")}


def test_equal_bytes_of_another_type_prove_nothing(tmp_path):
    for (model,), part in candidates(n=8).group_by("model_id"):
        unit = "ms" if model == "m1" else "us"
        part.cast({"row_id": pl.Datetime(unit)}).write_parquet(tmp_path / f"{model}.parquet")
    assert blamed(tmp_path) == {("m1", "missing_rows"), ("m1", "extra_rows")}


def test_a_fault_that_all_copies_share_is_counted_for_each(tmp_path):
    for (model,), part in candidates(n=8).group_by("model_id"):
        changed(part, model, 2, y=None).write_parquet(tmp_path / f"{model}.parquet")
    assert blamed(tmp_path) == {(f"m{p}", "invalid_value") for p in range(4)}


def test_colliding_hashes_do_not_confuse_rows():
    honest = index.hashed
    frame = candidates().with_columns(row_id=KEYS["text"]).sample(fraction=1, shuffle=True, seed=1)
    with mock.patch.object(index, "hashed", lambda keys, seed=0: honest(keys, seed) % np.uint64(2**62 if seed else 3)):
        found = modelrank.rank(frame)
    assert_same(found, modelrank.rank(frame))

"""Properties of any input. A plain Python model of the contract is the oracle for every fast path."""

import math
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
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
from modelrank.steps.rank import Sources, rank_residuals
from support import assert_same, candidates, changed, write_each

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
    bytes_per_kept_row=9,
    smallest_task=40,
    usual_task=120,
    rows_per_reference_row=2,
    task_bytes=150,
    worth_comparing=0,
    small_file_rows=0,
)


def rank_in_pieces(source, executor=None, fast_paths=True, tuning=SMALL, **settings):
    workers = Workers(executor, tuning=replace(tuning, fast_paths=fast_paths))
    return rank_residuals(Sources(source), Settings(**{"on_violation": "exclude", **settings}), workers)[0]


def blamed_in_pieces(source):
    with pytest.raises(modelrank.ContractError) as refusal:
        rank_in_pieces(source, on_violation="fail")
    return set(refusal.value.violations["model_id", "rule"].rows())


def two_areas(seed):
    return pl.concat(
        candidates(24, seed + offset, weighted=True, n_models=5).with_columns(area=pl.lit(area))
        for offset, area in enumerate("ab")
    )


@dataclass(frozen=True)
class Writer:
    """Stores a table in some order, with some kind of id, in some files."""

    order: str
    key: str
    seed: int
    file_rows: int | None
    """None gives each candidate a file."""
    row_group_size: int
    compression: str
    use_dictionary: bool

    def __call__(self, frame, folder):
        frame = ORDERS[self.order](frame, self.seed).with_columns(row_id=KEYS[self.key])
        parts = frame.partition_by("model_id") if self.file_rows is None else frame.iter_slices(self.file_rows)
        for number, part in enumerate(parts):
            pq.write_table(
                part.to_arrow(),
                Path(folder, f"{number}.parquet"),
                row_group_size=self.row_group_size,
                compression=self.compression,
                use_dictionary=self.use_dictionary,
            )


def writers():
    return st.builds(
        Writer,
        order=st.sampled_from(list(ORDERS)),
        key=st.sampled_from(list(KEYS)),
        seed=seeds,
        file_rows=st.sampled_from([1000, 37, None]),
        row_group_size=st.sampled_from([1000, 16, 36]),
        compression=st.sampled_from(["none", "zstd"]),
        use_dictionary=st.booleans(),
    )


def position_of(model, row):
    """Where `two_areas` has a candidate's row, of its 48. Row 25 of m1 is its second in area b: 120 + 24 + 1."""
    area, row_in_area = divmod(row, 24)
    return 120 * area + 24 * model + row_in_area


def with_fault(frame, position, fault):
    return pl.concat([frame[:position], FAULTS[fault](frame[position]), frame[position + 1 :]])


def assert_identical(found, expected):
    assert_frame_equal(found.table, expected.table, check_exact=True)
    assert found.violations.equals(expected.violations)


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


@pytest.fixture(scope="module")
def stored_any_way():
    """The seeds of tables, how each was stored, and its selection. Two properties share these."""
    cases = []

    @given(seeds, writers())
    def store_and_rank(seed, write):
        with tempfile.TemporaryDirectory() as folder:
            write(two_areas(seed), folder)
            cases.append((seed, write, rank_in_pieces(folder, by="area")))

    store_and_rank()
    return cases


@cache
def ranked_in_memory(seed):
    return modelrank.rank(two_areas(seed), by="area")


def test_order_and_files_change_nothing(stored_any_way):
    for seed, write, found in stored_any_way:
        print(seed, write)  # the last line of a failure's output is its case
        assert_same(found, ranked_in_memory(seed))


def test_rss_is_the_exact_sum_in_any_order_and_files(stored_any_way):
    for seed, write, found in stored_any_way:
        frame = two_areas(seed)
        for area, model, rss in found.table["area", "model_id", "rss"].rows():
            own = frame.filter(area=area, model_id=model)
            exact = math.fsum(own["sample_weight"] * (own["y"] - own["fitted"]) ** 2)
            assert rss == pytest.approx(exact, rel=1e-13), (seed, write)


@given(
    seeds,
    writers(),
    st.dictionaries(
        st.integers(0, 4), st.tuples(st.sampled_from(list(FAULTS)), st.integers(0, 47)), min_size=1, max_size=2
    ),
)
def test_corrupted_cells_are_always_caught_and_blamed(seed, write, faults):
    frame = two_areas(seed)
    targets = {position_of(model, row): fault for model, (fault, row) in faults.items()}
    for position, fault in sorted(targets.items(), reverse=True):
        frame = with_fault(frame, position, fault)
    with tempfile.TemporaryDirectory() as folder:
        write(frame, folder)
        found = rank_in_pieces(folder, by="area").violations
    assert set(found["segment", "model_id", "rule"].rows()) == plain_verdict(frame)


@given(
    seeds, writers(), st.booleans(), st.none() | st.sampled_from(["poisson", "negative_binomial(2)", "tweedie(1.5)"])
)
def test_fast_paths_and_workers_change_no_bit(seed, write, is_broken, family):
    frame = two_areas(seed)
    settings = {"by": "area"}
    if family:
        frame = frame.with_columns(pl.col("y").abs().round(), pl.col("fitted").abs() + 1)
        settings |= {"family": family, "rank_by": "loo_deviance"}
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(3) as threads:
        write(changed(frame, "m0", 3, y=1000.0) if is_broken else frame, folder)
        usual = rank_in_pieces(folder, **settings)
        general = rank_in_pieces(folder, threads, fast_paths=False, **settings)
    assert usual.table["deviance"].null_count() == 2 * is_broken
    assert_identical(general, usual)


BUNDLING = replace(SMALL, small_file_rows=100, fewest_bundled=2, piece_rows=70, batch_rows=1000)
NO_BUNDLING = replace(BUNDLING, small_file_rows=0)


def write_small_files(frame, folder, in_folders):
    for (area, model), part in frame.group_by("area", "model_id"):
        name = f"{area}{model}.parquet"
        if in_folders:
            partition = Path(folder, f"area={area}", f"model_id={model}")
            partition.mkdir(parents=True)
            part.drop("area").write_parquet(partition / name)
        else:
            part.write_parquet(Path(folder, name))


def count_pieces(folder, tuning):
    return len(read_residuals(Input("table", folder, tuning), Settings(by="area"), ()).pieces)


@given(seeds, st.sampled_from(list(KEYS)), st.none() | st.sampled_from(list(FAULTS)), st.booleans())
def test_small_files_read_as_one_give_what_each_gives_alone(seed, key, fault, in_folders):
    frame = two_areas(seed)
    if fault:
        frame = with_fault(frame, seed % frame.height, fault)
    with tempfile.TemporaryDirectory() as folder:
        write_small_files(frame.with_columns(row_id=KEYS[key]), folder, in_folders)
        assert count_pieces(folder, NO_BUNDLING) == 10
        assert count_pieces(folder, BUNDLING) < 10
        alone = rank_in_pieces(folder, by="area", tuning=NO_BUNDLING)
        as_one = rank_in_pieces(folder, by="area", tuning=BUNDLING)
    assert_identical(as_one, alone)


@given(seeds, writers())
def test_bins_are_those_of_the_rows_that_count(seed, write):
    weight = pl.when((pl.col("row_id") + seed % 7) % 24 > 9).then("sample_weight").otherwise(0.0)
    frame = two_areas(seed).with_columns(weight, pl.col("fitted").round(), family=pl.lit("gaussian")).drop("leverage")
    settings = Settings(by="area", pin="m3", out_of_sample=True)
    with tempfile.TemporaryDirectory() as folder:
        write(frame, folder)
        bins = rank_residuals(Sources(folder), settings, Workers(tuning=SMALL), diagnoses=True)[0].diagnostics
    for area in "ab":
        own = frame.filter(pl.col("sample_weight") > 0, area=area, model_id="m3")
        y, fitted = own["y", "fitted"].to_numpy().T
        cells = bins["residual_bins"].filter(segment=f"area={area}").drop("segment", "model_id")
        assert cells["n_rows"].sum() == len(y)
        for left, right, low, high, n_rows in cells.rows():
            inside = (left - 1e-12 <= fitted) & (fitted <= right + 1e-12) & (low <= y - fitted) & (y - fitted <= high)
            assert inside.sum() == n_rows


@pytest.fixture(scope="module")
def moved():
    """The tables before and after y is shifted and scaled. Each segment has its own rows, shift and scale."""
    shifts = [-1e4, -37.1, -1e-9, 0.0, 0.3, 1.0, 1e4]
    scales = [-1e6, -777.7, -1.0, -1e-3, 1e-3, 0.1, 1.0, 3.0, 1e6]
    frame = pl.concat(
        candidates(seed=case).with_columns(case=case, shift=shift, scale=scale)
        for case, (shift, scale) in enumerate(product(shifts, scales))
    )
    moved_frame = frame.with_columns((pl.col("y", "fitted") + pl.col("shift")) * pl.col("scale"))
    by = ["case", "shift", "scale"]
    return modelrank.rank(frame, by=by).table, modelrank.rank(moved_frame, by=by).table


def test_shifting_and_scaling_y_keeps_the_ranking(moved):
    before, after = moved
    assert_frame_equal(after["segment", "model_id", "rank"], before["segment", "model_id", "rank"])


@pytest.mark.parametrize("name", ["adj_r2", "pred_r2", "p_worse"])
def test_shifting_and_scaling_y_keeps_a_figure_without_a_unit(moved, name):
    before, after = moved
    assert after[name].to_list() == pytest.approx(before[name].to_list(), abs=1e-8)


def test_rss_follows_the_square_of_the_scale(moved):
    before, after = moved
    assert after["rss"].to_list() == pytest.approx((before["rss"] * before["scale"] ** 2).to_list())


@given(
    st.sampled_from(["", "e", "E-", "inf", "POL-", "May ", "a.", "-"]),
    st.lists(st.none() | st.text("0159", min_size=1, max_size=19), min_size=1, max_size=30),
)
def test_serial_numbers_are_ordered_as_any_text_is(word, numbers):
    def in_order(frame):
        keys = [pl.lit(key) for key in sort_keys(frame["id"], frame["owner"])]
        return frame.sort(keys, nulls_last=True).filter(owner=0)["id"].to_list()

    serial = pl.DataFrame({"owner": 0, "id": word + pl.Series(numbers, dtype=pl.String)})
    with_other_text = serial.vstack(serial[0].with_columns(owner=1, id=pl.lit("no number")))
    assert in_order(serial) == in_order(with_other_text)


@pytest.fixture
def uncompressed(tmp_path):
    for (model,), part in candidates(n=8).group_by("model_id"):
        part.write_parquet(tmp_path / f"{model}.parquet", compression="uncompressed")
    return tmp_path


def test_files_with_equal_bytes_give_the_selection_of_their_rows(uncompressed):
    assert_same(rank_in_pieces(uncompressed), modelrank.rank(candidates(n=8)))


def test_equal_statistics_prove_nothing(uncompressed):
    swapped = candidates(n=8).filter(model_id="m2").with_columns(pl.col("y").reverse())
    swapped.write_parquet(uncompressed / "m2.parquet", compression="uncompressed")
    assert blamed_in_pieces(uncompressed) == {("m2", "response_differs")}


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

    ids = pl.Series([f"policy {n}" for n in range(41)])
    index = KeyIndex([ids[:40]], np.array([0]), np.array([40]), weak)
    starts = np.zeros(41, dtype=np.int64)
    stops = np.full(41, 40)
    assert index.find([ids.reverse()], starts, stops).tolist() == [NOT_FOUND, *range(39, -1, -1)]


@pytest.fixture(scope="module")
def decoded(tmp_path_factory):
    """The columns of each read, from four files with the same bytes for row_id and y."""
    folder = write_each(tmp_path_factory.mktemp("copies"), frame=candidates(n=8))
    read_row_groups = pq.ParquetFile.read_row_groups
    with mock.patch.object(pq.ParquetFile, "read_row_groups", autospec=True, side_effect=read_row_groups) as read:
        rank_in_pieces(folder, columns={"leverage": None})
    return [set(call.kwargs["columns"]) for call in read.call_args_list]


def test_the_predictions_of_each_file_are_decoded_once(decoded):
    assert decoded.count({"fitted"}) == 4


def test_copies_are_not_decoded(decoded):
    assert [columns for columns in decoded if {"y", "fitted"} <= columns] == []

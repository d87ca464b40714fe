"""Parquet files and frames as other tools write them."""

import datetime as dt
import logging
import uuid
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import modelrank
from modelrank.core.settings import Settings
from modelrank.core.tuning import Tuning
from modelrank.core.workers import Workers
from modelrank.read.formats.arrow import as_column
from modelrank.read.formats.table import ALL_ROWS
from modelrank.steps import rank_residuals
from processes import cli
from support import assert_same, blamed, candidates, changed, ranking, violations, write_job

CLEAN = candidates()
EXPECTED = modelrank.rank(CLEAN)


def write_each(folder, change_first=lambda part: part, frame=CLEAN):
    for number, part in enumerate(frame.partition_by("model_id")):
        (change_first(part) if number == 0 else part).write_parquet(folder / f"{number}.parquet")
    return folder


def test_hive_folders_keep_ids_as_text(tmp_path):
    ids = {"m0": "007", "m1": "7", "m2": "a/b c=d%", "m3": "_x"}
    frame = CLEAN.with_columns(pl.col("model_id").replace(ids), area=pl.lit("Süd+Ost"))
    root = tmp_path / "y=2026" / "run [1]"
    pq.write_to_dataset(
        frame.to_arrow(), root, partition_cols=["area", "model_id"], max_rows_per_file=15, row_group_size=15
    )
    (root / "_SUCCESS").touch()
    (root / "._SUCCESS.crc").touch()
    (root / "_temporary" / "0").mkdir(parents=True)
    frame.write_parquet(root / "_temporary" / "0" / "part-0.parquet")
    CLEAN.clear().drop("model_id").write_parquet(next(root.glob("*/model_id=7")) / "part-00009.parquet")
    for location in (root, f"{root}/**/*.parquet", f"{root}/area=*", [root, f"{root}/*/*"]):
        assert_same(modelrank.rank(location, by="area"), modelrank.rank(frame, by="area"))


def test_a_folder_that_contradicts_its_file(tmp_path):
    (tmp_path / "model_id=m9").mkdir()
    CLEAN.write_parquet(tmp_path / "model_id=m9" / "part.parquet")
    with pytest.raises(modelrank.InputError, match="folder says model_id is 'm9'"):
        modelrank.rank(tmp_path)


@pytest.mark.parametrize("n_models", [2, 9], ids=["few files", "many small files"])
@pytest.mark.parametrize(
    ("stored", "alike", "other"),
    [
        (pl.lit(1), "01", "2"),
        (pl.lit(2024), "FY24", "2025"),
        (pl.lit(0.1, pl.Float32), "0.10", "0.2"),
        (pl.lit(True), "True", "False"),
        (pl.date(2026, 1, 2), "2026-01-02", "2026-02-01"),
    ],
    ids=["month", "year", "level", "truth", "date"],
)
def test_a_folder_is_held_to_a_typed_label_in_its_file(tmp_path, n_models, stored, alike, other):
    frame = candidates(n_models=n_models).with_columns(area=stored)
    (folder := tmp_path / f"area={alike}").mkdir()
    for (model,), part in frame.group_by("model_id"):
        part.write_parquet(folder / f"{model}.parquet")
    assert modelrank.rank(tmp_path, by="area").winners.height == 1
    (tmp_path / f"area={other}").mkdir()
    (folder / "m1.parquet").rename(tmp_path / f"area={other}" / "m1.parquet")
    with pytest.raises(modelrank.InputError, match=f"m1.parquet: its folder says area is '{other}'"):
        modelrank.rank(tmp_path, by="area")


def test_a_folder_that_contradicts_its_models_table(tmp_path):
    frame = CLEAN.with_columns(area=1)
    (tmp_path / "area=2").mkdir()
    frame["area", "model_id", "n_predictors"].unique().write_parquet(tmp_path / "area=2" / "models.parquet")
    with pytest.raises(modelrank.InputError, match="folder says area is '2', but the file says '1'"):
        modelrank.rank(frame, tmp_path, by="area")


@pytest.mark.parametrize(
    "types",
    [
        {"row_id": pl.Int16, "model_id": pl.Categorical},
        {"row_id": pl.UInt64, "model_id": pl.Binary},
        {"row_id": pl.Float64, "n_predictors": pl.Float32},
        {"row_id": pl.Decimal(10, 2), "y": pl.Decimal(30, 20)},
        {"row_id": pl.String, "y": pl.Float32},
    ],
    ids=str,
)
def test_files_that_differ_in_types_order_and_extra_columns(tmp_path, types):
    write_each(tmp_path, lambda part: part.cast(types).select(*reversed(part.columns), extra=pl.struct("y")))
    assert_same(modelrank.rank(tmp_path), EXPECTED)


def test_dates_match_timestamps_and_uuids_match_their_text(tmp_path):
    days = CLEAN.with_columns(row_id=dt.date(2026, 1, 1) + pl.duration(days="row_id"))
    write_each(tmp_path, lambda part: part.cast({"row_id": pl.Datetime("ns")}), days)
    assert_same(modelrank.rank(tmp_path), EXPECTED)
    texts = CLEAN.with_columns(row_id=pl.Series([str(uuid.UUID(int=i * 2**100 + 255)) for i in CLEAN["row_id"]]))
    write_each(tmp_path, frame=texts)
    as_uuid = duckdb.read_parquet(f"{tmp_path}/0.parquet").select("* replace (row_id::uuid as row_id)")
    as_uuid.write_parquet(f"{tmp_path}/u.parquet")
    (tmp_path / "0.parquet").unlink()
    assert_same(modelrank.rank(tmp_path), modelrank.rank(texts))


def test_a_response_saved_with_15_digits_is_the_same_but_one_with_12_is_not(tmp_path):
    def with_digits(digits):
        return lambda part: part.with_columns(y=pl.Series([float(f"{y:.{digits}g}") for y in part["y"]]))

    assert_same(modelrank.rank(write_each(tmp_path, with_digits(15))), EXPECTED)
    assert blamed(write_each(tmp_path, with_digits(12))) == {("m0", "response_differs")}


@pytest.mark.parametrize("dropped", ["y", "fitted", "residual"])
def test_any_two_of_y_fitted_and_residual(tmp_path, dropped):
    frame = CLEAN.with_columns(residual=pl.col("y") - pl.col("fitted"))
    assert_same(modelrank.rank(frame.drop(dropped)), EXPECTED)
    assert_same(modelrank.rank(write_each(tmp_path, lambda part: part.drop(dropped), frame)), EXPECTED)


@pytest.mark.parametrize(
    "options",
    [{"use_byte_stream_split": ["y"], "use_dictionary": False}, {"data_page_version": "2.0"}, {"store_schema": False}],
)
def test_parquet_encodings(tmp_path, options):
    pq.write_table(CLEAN.to_arrow(), tmp_path / "r.parquet", compression="gzip", row_group_size=7, **options)
    assert_same(modelrank.rank(tmp_path), EXPECTED)


def test_wide_parquet_with_segments(tmp_path):
    long = pl.concat(candidates(seed=s).with_columns(area=s) for s in (1, 2)).drop("leverage")
    long.pivot("model_id", index=["area", "row_id", "y"], values="fitted").write_parquet(tmp_path / "wide.parquet")
    models = long["model_id", "n_predictors"].unique()
    found = modelrank.rank(tmp_path, models, by="area", columns={"candidates": ["m0", "m1", "m2", "m3"]})
    assert_same(found, modelrank.rank(long, by="area"))


def test_composite_ids_cannot_be_confused():
    frame = CLEAN.with_columns(a=pl.col("row_id"), b=pl.col("row_id") % 3).drop("row_id")
    assert_same(modelrank.rank(frame, columns={"row_id": ["a", "b"]}), EXPECTED)
    clash = CLEAN.with_columns(
        a=pl.when(model_id="m0").then(pl.lit("x/y")).otherwise(pl.lit("x")),
        b=pl.when(model_id="m0").then(pl.lit("z")).otherwise(pl.lit("y/z")),
    )
    with pytest.raises(modelrank.InputError, match="both get the id 'x/y/z'"):
        modelrank.rank(clash, columns={"model_id": ["a", "b"]})


def test_frames_of_other_libraries(tmp_path):
    frame = CLEAN.to_pandas().assign(unused=[object()] * CLEAN.height)
    for table in (
        frame,
        frame.set_index("row_id"),
        frame.set_index("row_id").rename_axis(None),
        frame.set_index(["model_id", "row_id"]).rename_axis(["model_id", "policy"]),
        frame.astype({"model_id": "category", "row_id": "Int64"}),
        CLEAN.to_arrow(),
        CLEAN.lazy().with_columns(unused=pl.col("model_id").cast(pl.Int64)),
        duckdb.from_arrow(CLEAN.to_arrow()),
    ):
        assert_same(modelrank.rank(table), EXPECTED)
    CLEAN.to_pandas().set_index("row_id").rename_axis(None).to_parquet(tmp_path / "r.parquet")
    assert_same(modelrank.rank(tmp_path), EXPECTED)


def test_position_never_identifies_a_row(tmp_path):
    frame = CLEAN.filter(model_id="m1").drop("row_id").to_pandas()
    frame.to_parquet(tmp_path / "r.parquet")
    for table in (frame, tmp_path):
        with pytest.raises(modelrank.InputError, match="RangeIndex"):
            modelrank.rank(table)


@pytest.mark.parametrize(
    ("table", "columns", "message"),
    [
        (CLEAN.drop("row_id"), {}, "no row_id column.*'fitted'"),
        (CLEAN.drop("row_id", "y").with_columns(split=[1]), {}, "no row_id column and no two of"),
        (CLEAN.to_arrow().set_column(2, "y", pa.array([1] * 160, pa.decimal256(50, 2))), {}, "decimal256"),
        (CLEAN.drop("fitted"), {}, "two of y, fitted and residual"),
        (CLEAN, {"sample_weight": "wieght"}, "'wieght'"),
        (CLEAN, {"row_id": ["row_id", "day"]}, "'day'"),
        (CLEAN.with_columns(Y=1), {}, "several columns that could be y"),
        (CLEAN.with_columns(y=pl.lit("high")), {}, "'high', which is not a number"),
        (CLEAN.with_columns(y=dt.date(2026, 1, 1)), {}, "must be numbers"),
        (CLEAN.with_columns(row_id=pl.concat_list("row_id")), {}, "row_id must be one value"),
        (CLEAN.lazy().with_columns(y=pl.col("model_id").cast(pl.Int64)), {}, "Cannot read"),
        (pd.DataFrame({"model_id": ["a", 1], "row_id": 1, "y": 1, "fitted": 1}), {}, "mixes types"),
        (CLEAN.clear(), {}, "no rows"),
        (np.zeros(3), {}, "is a numpy.ndarray"),
        ([], {}, "list is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_table_gets_an_error_that_names_the_cause(table, columns, message):
    with pytest.raises(modelrank.InputError, match=message):
        modelrank.rank(table, columns=columns)


def test_a_column_called_weights_must_be_settled():
    weighted = candidates(weighted=True)
    frame = weighted.rename({"sample_weight": "Weights"})
    with pytest.raises(modelrank.ConfigError, match="sample_weight"):
        modelrank.rank(frame)
    assert_same(modelrank.rank(frame, columns={"sample_weight": "weights"}), modelrank.rank(weighted))


def flip_a_bit(path):
    pq.write_table(pq.read_table(path), path, write_page_checksum=True, compression="none", use_dictionary=False)
    chunk = pq.read_metadata(path).row_group(0).column(CLEAN.columns.index("y"))
    content = bytearray(path.read_bytes())
    content[chunk.data_page_offset + chunk.total_compressed_size - 8] ^= 1
    return content


def with_row_counts(path, file_count, group_count):
    """In the footer, 40 is the byte 0x50 after a field header: the file's count first, the row group's last."""
    content = path.read_bytes()
    start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    first, last = content.index(b"\x16\x50", start) + 1, content.rindex(b"\x16\x50") + 1
    content = bytearray(content)
    content[first], content[last] = 2 * file_count, 2 * group_count
    return content


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: b"",
        lambda path: path.read_bytes()[:-20],
        lambda path: path.read_bytes()[300:],
        lambda path: b"model_id,row_id\n",
        flip_a_bit,
        lambda path: with_row_counts(path, 39, 40),
        lambda path: with_row_counts(path, 39, 39),
        lambda path: with_row_counts(path, 41, 41),
        lambda path: CLEAN.clear().write_parquet(path) or path.read_bytes(),
    ],
    ids=["empty", "cut", "headless", "text", "bit", "file count", "low counts", "high counts", "no rows"],
)
def test_a_damaged_file_is_named(tmp_path, damage):
    path = write_each(tmp_path) / "2.parquet"
    path.write_bytes(damage(path))
    with pytest.raises(modelrank.InputError, match=r"2\.parquet"):
        modelrank.rank(tmp_path)


def test_a_writer_that_leaves_the_file_count_at_zero(tmp_path):
    path = write_each(tmp_path) / "2.parquet"
    path.write_bytes(with_row_counts(path, 0, 40))
    assert pq.read_metadata(path).num_rows == 0
    assert_same(modelrank.rank(tmp_path), EXPECTED)


def test_text_that_is_not_utf8_in_a_parquet_file(tmp_path):
    ids = pa.array([b"\xff"] * CLEAN.height).view(pa.string())
    pq.write_table(CLEAN.to_arrow().set_column(0, "model_id", ids), tmp_path / "r.parquet")
    with pytest.raises(modelrank.InputError, match=r"r\.parquet"):
        modelrank.rank(tmp_path)


@pytest.mark.parametrize("location", ["", "absent", "*.parquet"])
def test_nothing_to_read(tmp_path, location):
    with pytest.raises(modelrank.InputError, match=r"no data files|does not exist"):
        modelrank.rank(tmp_path / location)


def test_nothing_in_a_folder_is_skipped_silently(tmp_path, caplog):
    write_each(tmp_path)
    (tmp_path / "1.parquet").rename(tmp_path / "_baseline.parquet")
    (tmp_path / "2.parquet").rename(tmp_path / "000000_0")
    (tmp_path / "notes.md").write_text("notes")
    CLEAN["model_id", "n_predictors"].unique().write_csv(tmp_path / "models.csv")
    with caplog.at_level(logging.WARNING):
        assert ranking(modelrank.rank(tmp_path, tmp_path / "models.csv")) == ranking(EXPECTED)
    assert [record.getMessage().split("/")[-1] for record in caplog.records] == ["notes.md"]
    (tmp_path / "_delta_log").mkdir()
    (tmp_path / "_delta_log" / "0.json").touch()
    with pytest.raises(modelrank.InputError, match="Delta"):
        modelrank.rank(tmp_path)


def test_a_copied_file_is_a_duplicate(tmp_path):
    (tmp_path / "copy.parquet").write_bytes((write_each(tmp_path) / "1.parquet").read_bytes())
    assert violations(tmp_path)["model_id", "rule", "n_rows"].rows() == [("m1", "duplicate_rows", 40)]


@pytest.mark.parametrize(
    "meddle",
    [
        lambda folder: candidates(seed=1).filter(model_id="m1").write_parquet(folder / "1.parquet"),
        lambda folder: CLEAN.write_parquet(folder / "late.parquet"),
        lambda folder: (folder / "1.parquet").unlink(),
        lambda folder: (folder / "1.parquet").write_bytes(b"PAR1"),
    ],
    ids=["rewritten", "added", "deleted", "truncated"],
)
def test_an_input_that_changes_while_it_is_read(tmp_path, meddle):
    def before_the_scan(step, done, total):
        if (step, done) == ("Checking rows", 0):
            meddle(folder)

    (folder := tmp_path / "fits").mkdir()
    with pytest.raises(modelrank.InputError, match="changed while it was read"):
        modelrank.run(write_job(tmp_path, residuals=write_each(folder).name), progress=before_the_scan)


@pytest.mark.parametrize("name", ["files", "stretches"])
def test_the_limits_on_files_and_stretches(tmp_path, name):
    limit = replace(getattr(Tuning(), name), most=3)
    with pytest.raises(modelrank.InputError, match=f"more than 3 {limit.of}"):
        rank_residuals(write_each(tmp_path), None, Settings(), Workers(tuning=Tuning(**{name: limit})))


def test_scattered_rows_are_refused_from_a_sample_of_the_pieces():
    shuffled = candidates(800, n_models=8).sample(fraction=1, shuffle=True, seed=0)
    tuning = Tuning(piece_rows=8, stretches=replace(Tuning().stretches, most=3000))
    steps = set()
    with pytest.raises(modelrank.InputError, match="more than 3,000 separate stretches"):
        rank_residuals(shuffled, None, Settings(), Workers(progress=lambda step, *_: steps.add(step), tuning=tuning))
    assert steps == {"Sampling labels"}


def test_the_limit_on_candidates():
    frame = pl.select(model_id=pl.int_range(2_000_001))
    with pytest.raises(modelrank.InputError, match="more than 2,000,000 candidates"):
        modelrank.rank(CLEAN, frame)
    with pytest.raises(modelrank.InputError, match="more than 2,000,000 candidates"):
        modelrank.rank(frame.with_columns(row_id=0, y=0.0, fitted=0.0))


def test_the_limit_on_the_rows_of_a_candidate():
    zeros = pl.DataFrame(dict.fromkeys(("model_id", "row_id", "y", "fitted"), np.zeros(480_000, dtype=np.int8)))
    with pytest.raises(modelrank.InputError, match="more than 250,000,000 rows for one candidate"):
        modelrank.rank(pl.concat([zeros] * 521, rechunk=False))


def test_the_limit_on_the_rows_of_a_row_group(tmp_path):
    duckdb.sql("select true as y from range(250_000_001)").write_parquet(f"{tmp_path}/r.parquet", row_group_size=2**28)
    with pytest.raises(modelrank.InputError, match="more than 250,000,000 rows in one row group"):
        modelrank.rank(tmp_path)


def test_a_partitioned_models_table_declares_only_its_own_segments(tmp_path):
    frame = pl.concat(CLEAN.with_columns(area=pl.lit(area)) for area in "xy")
    models = frame.filter(area="x")["area", "model_id", "n_predictors"].unique()
    pq.write_to_dataset(models.to_arrow(), tmp_path, partition_cols=["area"])
    found = violations(frame.drop("n_predictors"), tmp_path, by="area")
    assert set(found["segment", "rule"].rows()) == {("area=y", "unknown_model")}


def test_folders_above_the_data_set_are_no_columns(tmp_path):
    project = tmp_path / "split=2026" / "has_intercept=no" / "project"
    (project / "split=x").mkdir(parents=True)
    CLEAN.write_parquet(project / "r.parquet")
    for path in (project / "r.parquet", project / "split=x" / ".." / "r.parquet"):
        assert_same(modelrank.rank(path), EXPECTED)


def test_a_candidate_whose_writer_crashed_does_not_vanish(tmp_path):
    (write_each(tmp_path) / "model_id=late" / "_temporary").mkdir(parents=True)
    with pytest.raises(modelrank.InputError, match="model_id=late holds no data"):
        modelrank.rank(tmp_path)


def test_times_with_a_fixed_offset_and_periods(tmp_path):
    times = pd.Timestamp("2026-01-01T00:00+05:30") + pd.to_timedelta(CLEAN["row_id"].to_numpy(), "h")
    frame = CLEAN.drop("row_id").to_pandas().set_index(times).assign(month=pd.Period("2026-01"))
    frame.to_parquet(tmp_path / "r.parquet")
    for table in (tmp_path, frame, pa.Table.from_pandas(frame)):
        assert_same(modelrank.rank(table), EXPECTED)
    assert modelrank.rank(frame, by="month").winners["segment"].to_list() == ["month=2026-01"]
    assert modelrank.rank(tmp_path, by="month").winners["segment"].to_list() == ["month=2026-01"]


def test_a_polars_file_with_a_128_bit_column(tmp_path):
    write_each(tmp_path, lambda part: part.cast({"row_id": pl.Int128}).with_columns(unused=pl.lit(1, pl.Int128)))
    assert_same(modelrank.rank(tmp_path), EXPECTED)


def test_one_frame_whose_candidates_give_different_pairs_of_values():
    whole = CLEAN.with_columns(residual=pl.col("y") - pl.col("fitted"))
    parts = [
        part.drop(lacking)
        for part, lacking in zip(whole.partition_by("model_id"), ("y", "fitted", "residual", []), strict=True)
    ]
    assert_same(modelrank.rank(pl.concat(parts, how="diagonal")), EXPECTED)
    for role in ("y", "fitted", "residual"):
        assert violations(changed(whole, "m1", 3, **{role: None}))["message"][0].startswith(f"has no {role} on 1 row")


def test_a_wide_pandas_table_is_aligned_by_position(tmp_path):
    wide = CLEAN.pivot("model_id", index=["row_id", "y"], values="fitted").drop("row_id").to_pandas()
    wide.to_parquet(tmp_path / "r.parquet")
    for table in (wide, tmp_path, [wide[:9].reset_index(drop=True), wide[9:].reset_index(drop=True)]):
        found = modelrank.rank(table, columns={"candidates": ["m0", "m1", "m2", "m3"]}, out_of_sample=True)
        assert_same(found, modelrank.rank(CLEAN.drop("n_predictors"), out_of_sample=True))


@pytest.mark.parametrize("name", ["^a.*$", "*", ""])
@pytest.mark.parametrize("form", ["frame", "lazy", "pandas", "parquet", "csv"])
def test_column_names_that_are_empty_or_look_like_patterns(tmp_path, name, form):
    table = CLEAN.with_columns(extra=pl.lit("x")).to_arrow().rename_columns([*CLEAN.columns, name])
    pq.write_table(table, tmp_path / "parquet")
    table.to_pandas().to_csv(tmp_path / "r.csv", index=False)
    frame = pl.DataFrame(dict(zip(table.column_names, map(pl.Series, table.columns), strict=True)))
    source = {"frame": frame, "lazy": frame.lazy(), "pandas": table.to_pandas(), "parquet": tmp_path / "parquet"}.get(
        form, tmp_path / "r.csv"
    )
    assert_same(modelrank.rank(source), EXPECTED)
    if name or form != "csv":
        columns = {"row_id": ["row_id", name], "model_id": ["model_id", name]}
        modelrank.rank(source, by=name, columns=columns).publish(tmp_path / "out")
        assert '"segment": "' + name + '=x"' in cli("sql", tmp_path / "out", "from winners", "--format", "json").stdout
        assert cli("sql", tmp_path / "out", "from winners", "--format", "csv").stdout.count("/x") == 2


@pytest.mark.parametrize("options", [{}, {"use_dictionary": False}])
@pytest.mark.parametrize("role", ["row_id", "model_id"])
def test_very_long_ids_are_refused_before_they_are_spelled_out(tmp_path, role, options):
    n = 50_000 if not options else 50
    long = pa.DictionaryArray.from_arrays(np.arange(n, dtype=np.int32) % 5, [letter * 100_000 for letter in "abcde"])
    table = {
        "model_id": np.arange(n) // 5,
        "row_id": np.arange(n) % 5,
        "y": np.ones(n),
        "fitted": np.ones(n),
        role: long,
    }
    pq.write_table(pa.table(table), tmp_path / "r.parquet", compression="zstd", store_schema=False, **options)
    with pytest.raises(modelrank.InputError, match=f"{role}' has more than 4,096 bytes"):
        modelrank.rank(tmp_path)


def test_the_candidate_limit_holds_for_a_partly_segmented_models_table():
    rows = CLEAN.filter(model_id="m0").join(pl.DataFrame({"u": 1, "v": range(300)}), how="cross")
    with pytest.raises(modelrank.InputError, match="2,000,000"):
        modelrank.rank(rows, pl.DataFrame({"u": 1, "model_id": range(7000)}), by=["u", "v"])


def test_a_nul_in_a_path():
    for attempt in (modelrank.rank, modelrank.run, modelrank.connect, EXPECTED.publish):
        with pytest.raises(modelrank.ConfigError, match="NUL"):
            attempt("a\0b")


def test_lazy_tables_arrow_datasets_and_file_urls(tmp_path):
    (folder := tmp_path / "my fits").mkdir()
    write_each(folder)
    reader = pa.RecordBatchReader.from_batches(CLEAN.to_arrow().schema, CLEAN.to_arrow().to_batches(7))
    lazy = (pl.scan_parquet(folder), duckdb.read_parquet(f"{folder}/*"), ds.dataset(folder), reader)
    for source in (*lazy, folder.as_uri(), f"file://{folder}", f"file:{folder}"):
        assert modelrank.rank(source).table.equals(EXPECTED.table)


def test_validation_rows_alone_are_the_test_rows():
    held_out = CLEAN.with_columns(split=pl.lit("Validation"))
    assert_same(modelrank.rank(held_out, rank_by="holdout_r2"), modelrank.rank(CLEAN, out_of_sample=True))


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*", {"m0", "m1", "m2"}),
        ("m[12]*", {"m1", "m2"}),
        ("^m[01].*$", {"m0", "m1"}),
        ("*-hi-80", {"m1-hi-80"}),
        ("m1-lo-80", {"m1-lo-80"}),
    ],
)
def test_a_pattern_for_candidates_takes_no_interval_unasked(pattern, expected):
    wide = CLEAN.filter(pl.col("model_id") < "m3").pivot("model_id", index=["row_id", "y"], values="fitted")
    wide = wide.with_columns(**{"m1-lo-80": pl.col("m1") - 1, "m1-hi-80": pl.col("m1") + 1}, cutoff=3, area=1)
    assert (
        set(ranking(modelrank.rank(wide, by="area", columns={"candidates": pattern}, out_of_sample=True))) == expected
    )


@pytest.mark.parametrize("n_files", [4, 8])
def test_a_folder_is_no_column_of_values_however_many_files_there_are(tmp_path, n_files):
    wide = candidates().pivot("model_id", index=["row_id", "y"], values="fitted")
    for fold, part in enumerate(wide.iter_slices(-(-wide.height // n_files))):
        (folder := tmp_path / f"fold={fold}" / "weight=1").mkdir(parents=True)
        part.write_parquet(folder / "p.parquet")
    assert fold == n_files - 1
    settings = {"columns": {"candidates": "*"}, "out_of_sample": True}
    assert_same(modelrank.rank(tmp_path, **settings), modelrank.rank(wide, **settings))


def test_narrow_dictionary_codes_in_many_chunks():
    frame = candidates()
    coded = frame.cast({"model_id": pl.Enum([f"m{number}" for number in range(100)])})
    chunks = pa.concat_tables(part.to_arrow() for part in coded.partition_by("model_id"))
    assert_same(modelrank.rank(pa.table(chunks)), modelrank.rank(frame))
    column = as_column(chunks["model_id"], chunks.field("model_id"))
    assert column.at(ALL_ROWS).to_list() == frame["model_id"].to_list()


def test_text_that_is_not_utf8_in_one_of_many_small_files(tmp_path):
    for number in range(8):
        label = pa.array([b"\xff" if number == 5 else b"m"] * 2).view(pa.string())
        rows = {"model_id": label, "row_id": [number, number + 8], "y": [1.0, 2.0], "fitted": [1.5, 1.5]}
        pq.write_table(pa.table(rows), tmp_path / f"{number}.parquet")
    with pytest.raises(modelrank.InputError, match=r"0\.parquet, or one of .*7\.parquet"):
        modelrank.rank(tmp_path)


@pytest.mark.parametrize("rank_by", [None, "pred_r2", "aic", "cp", "loo_deviance"])
def test_test_rows_alone_are_not_ranked_in_sample(rank_by):
    assert blamed(candidates().with_columns(split=pl.lit("test")), rank_by=rank_by) == {(None, "nothing_to_rank")}


def test_summaries_without_any_model_id():
    with pytest.raises(modelrank.ContractError, match="Name the candidate"):
        modelrank.rank_summaries(pl.DataFrame({"model_id": None, "n": [9, 9], "n_predictors": 1, "r2": 0.5}))


def test_weights_in_folder_names_are_not_passed_over(tmp_path):
    weighted = CLEAN.with_columns(sample_weight=pl.col("row_id") % 2)
    pq.write_to_dataset(weighted.to_arrow(), tmp_path, partition_cols=["sample_weight"])
    with pytest.raises(modelrank.InputError, match="sample_weight in a folder's name"):
        modelrank.rank(tmp_path)
    assert_same(modelrank.rank(tmp_path, columns={"sample_weight": None}), modelrank.rank(CLEAN))


def test_a_pattern_takes_a_column_called_fitted_and_no_index_without_a_header(tmp_path):
    wide = CLEAN.pivot("model_id", index=["row_id", "y"], values="fitted").rename({"m2": "fitted"})
    wide.to_pandas().to_csv(tmp_path / "wide.csv")
    found = modelrank.rank(tmp_path, columns={"candidates": "*"}, out_of_sample=True)
    assert sorted(found.table["model_id"]) == ["fitted", "m0", "m1", "m3"]

"""Paths and folders: which files are read, and which labels their folders give."""

import logging
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
import pytest

import modelrank
from support import (
    assert_same,
    candidates,
    clean_selection,
    ranking,
    violations,
    write_each,
    write_job,
)

CLEAN = candidates()
EXPECTED = clean_selection()


@pytest.fixture(scope="module")
def hive(tmp_path_factory):
    """A partitioned folder with awkward ids and a writer's leftovers, and the selection among its rows."""
    ids = {"m0": "007", "m1": "7", "m2": "a/b c=d%", "m3": "_x"}
    frame = CLEAN.with_columns(pl.col("model_id").replace(ids), area=pl.lit("Süd+Ost"))
    root = tmp_path_factory.mktemp("hive") / "y=2026" / "run [1]"
    pq.write_to_dataset(
        frame.to_arrow(), root, partition_cols=["area", "model_id"], max_rows_per_file=15, row_group_size=15
    )
    (root / "_SUCCESS").touch()
    (root / "._SUCCESS.crc").touch()
    (root / "_temporary" / "0").mkdir(parents=True)
    frame.write_parquet(root / "_temporary" / "0" / "part-0.parquet")
    CLEAN.clear().drop("model_id").write_parquet(next(root.glob("*/model_id=7")) / "part-00009.parquet")
    return root, modelrank.rank(frame, by="area")


@pytest.mark.parametrize(
    "location",
    [
        lambda root: root,
        lambda root: f"{root}/**/*.parquet",
        lambda root: f"{root}/area=*",
        lambda root: [root, f"{root}/*/*"],
    ],
    ids=["folder", "glob of files", "glob of folders", "overlapping list"],
)
def test_hive_folders_keep_ids_as_text(hive, location):
    root, expected = hive
    assert_same(modelrank.rank(location(root), by="area"), expected)


def test_a_folder_that_contradicts_its_file(tmp_path):
    (tmp_path / "model_id=m9").mkdir()
    CLEAN.write_parquet(tmp_path / "model_id=m9" / "part.parquet")
    with pytest.raises(modelrank.InputError, match="folder says model_id is 'm9'"):
        modelrank.rank(tmp_path)


def test_a_folder_that_contradicts_its_models_table(tmp_path):
    frame = CLEAN.with_columns(area=1)
    (tmp_path / "area=2").mkdir()
    frame["area", "model_id", "n_predictors"].unique().write_parquet(tmp_path / "area=2" / "models.parquet")
    with pytest.raises(modelrank.InputError, match="folder says area is '2', but the file says '1'"):
        modelrank.rank(frame, tmp_path, by="area")


@pytest.fixture(params=[2, 9], ids=["few files", "many small files"])
def n_models(request):
    return request.param


@pytest.fixture(
    params=[
        (pl.lit(1), "01", "2"),
        (pl.lit(2024), "FY24", "2025"),
        (pl.lit(0.1, pl.Float32), "0.10", "0.2"),
        (pl.lit(True), "True", "False"),
        (pl.date(2026, 1, 2), "2026-01-02", "2026-02-01"),
    ],
    ids=["month", "year", "level", "truth", "date"],
)
def labelled(request, tmp_path, n_models):
    """Files with a typed label, in a folder that spells it its own way. Also a label that differs."""
    stored, alike, other = request.param
    folder = tmp_path / f"area={alike}"
    folder.mkdir()
    for (model,), part in candidates(n_models=n_models).with_columns(area=stored).group_by("model_id"):
        part.write_parquet(folder / f"{model}.parquet")
    return folder, other


def test_a_folder_may_respell_a_typed_label_in_its_file(tmp_path, labelled):
    assert modelrank.rank(tmp_path, by="area").winners.height == 1


def test_a_folder_that_contradicts_a_typed_label_in_its_file(tmp_path, labelled):
    folder, other = labelled
    (tmp_path / f"area={other}").mkdir()
    (folder / "m1.parquet").rename(tmp_path / f"area={other}" / "m1.parquet")
    with pytest.raises(modelrank.InputError, match=f"m1.parquet: its folder says area is '{other}'"):
        modelrank.rank(tmp_path, by="area")


def test_a_partitioned_models_table_declares_only_its_own_segments(tmp_path):
    frame = pl.concat(CLEAN.with_columns(area=pl.lit(area)) for area in "xy")
    models = frame.filter(area="x")["area", "model_id", "n_predictors"].unique()
    pq.write_to_dataset(models.to_arrow(), tmp_path, partition_cols=["area"])
    found = violations(frame.drop("n_predictors"), tmp_path, by="area")
    assert set(found["segment", "rule"].rows()) == {("area=y", "unknown_model")}


@pytest.mark.parametrize("path", ["r.parquet", "split=x/../r.parquet"])
def test_folders_above_the_data_set_are_no_columns(tmp_path, path):
    project = tmp_path / "split=2026" / "has_intercept=no" / "project"
    (project / "split=x").mkdir(parents=True)
    CLEAN.write_parquet(project / "r.parquet")
    assert_same(modelrank.rank(project / path), EXPECTED)


@pytest.fixture
def weights_in_folders(tmp_path):
    weighted = CLEAN.with_columns(sample_weight=pl.col("row_id") % 2)
    pq.write_to_dataset(weighted.to_arrow(), tmp_path, partition_cols=["sample_weight"])
    return tmp_path


def test_weights_in_folder_names_are_not_passed_over(weights_in_folders):
    with pytest.raises(modelrank.InputError, match="sample_weight in a folder's name"):
        modelrank.rank(weights_in_folders)


def test_weights_in_folder_names_can_be_declined(weights_in_folders):
    assert_same(modelrank.rank(weights_in_folders, columns={"sample_weight": None}), EXPECTED)


@pytest.mark.parametrize("location", ["", "absent", "*.parquet"])
def test_nothing_to_read(tmp_path, location):
    with pytest.raises(modelrank.InputError, match=r"no data files|does not exist"):
        modelrank.rank(tmp_path / location)


@pytest.fixture
def untidy(tmp_path):
    """Data files with unusual names, beside the models table and a note."""
    write_each(tmp_path)
    (tmp_path / "1.parquet").rename(tmp_path / "_baseline.parquet")
    (tmp_path / "2.parquet").rename(tmp_path / "000000_0")
    (tmp_path / "notes.md").write_text("notes")
    CLEAN["model_id", "n_predictors"].unique().write_csv(tmp_path / "models.csv")
    return tmp_path


def test_data_files_with_unusual_names_are_read(untidy):
    assert ranking(modelrank.rank(untidy, untidy / "models.csv")) == ranking(EXPECTED)


def test_nothing_in_a_folder_is_skipped_silently(untidy, caplog):
    with caplog.at_level(logging.WARNING):
        modelrank.rank(untidy, untidy / "models.csv")
    assert [message.split("/")[-1] for message in caplog.messages] == ["notes.md"]


def test_a_folder_with_a_broken_delta_log_is_not_read_as_plain_files(untidy):
    (untidy / "_delta_log").mkdir()
    (untidy / "_delta_log" / "0.json").touch()
    with pytest.raises(modelrank.InputError, match="Delta"):
        modelrank.rank(untidy)


def test_a_copied_file_is_a_duplicate(tmp_path):
    write_each(tmp_path)
    (tmp_path / "copy.parquet").write_bytes((tmp_path / "1.parquet").read_bytes())
    assert violations(tmp_path)["model_id", "rule", "n_rows"].rows() == [("m1", "duplicate_rows", 40)]


def test_a_candidate_whose_writer_crashed_does_not_vanish(tmp_path):
    (write_each(tmp_path) / "model_id=late" / "_temporary").mkdir(parents=True)
    with pytest.raises(modelrank.InputError, match="model_id=late holds no data"):
        modelrank.rank(tmp_path)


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
    folder = tmp_path / "fits"
    folder.mkdir()
    write_each(folder)

    def before_the_scan(step, done, total):
        if step == "Checking rows" and done == 0:
            meddle(folder)

    with pytest.raises(modelrank.InputError, match="changed while it was read"):
        modelrank.run(write_job(tmp_path, residuals="fits"), progress=before_the_scan)


@pytest.mark.parametrize("url", [Path.as_uri, "file://{}".format, "file:{}".format], ids=["escaped", "plain", "short"])
def test_file_urls(tmp_path, url):
    folder = tmp_path / "my fits"
    folder.mkdir()
    write_each(folder)
    assert modelrank.rank(url(folder)).table.equals(EXPECTED.table)


@pytest.mark.parametrize(
    "attempt", [modelrank.rank, modelrank.run, modelrank.connect, EXPECTED.publish], ids=lambda call: call.__name__
)
def test_a_nul_in_a_path(attempt):
    with pytest.raises(modelrank.ConfigError, match="NUL"):
        attempt("a\0b")

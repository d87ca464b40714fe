"""The three tables as people type them and spreadsheets save them."""

import re
import zipfile
from functools import cache

import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import orc

import modelrank
from modelrank.core.settings import Settings
from modelrank.core.tuning import Tuning
from modelrank.core.workers import Workers
from modelrank.steps.rank import Sources, rank_residuals
from support import FIXTURES, assert_same, blamed, candidates, changed

IDS = {"m0": "007", "m1": "7", "m2": "NA", "m3": '1,5; "ü"'}
RESIDUALS = candidates(n=12).with_columns(pl.col("model_id").replace(IDS), pl.col("y", "fitted") * 1000)
MODELS = RESIDUALS["model_id", "n_predictors"].unique(maintain_order=True).with_columns(has_intercept=True)
SUMMARIES = modelrank.rank(RESIDUALS).table["model_id", "n", "n_predictors", "rss", "tss"]
TABLES = {
    "residuals": (RESIDUALS, modelrank.rank),
    "models": (MODELS, lambda models: modelrank.rank(RESIDUALS.drop("n_predictors"), models)),
    "summaries": (SUMMARIES, modelrank.rank_summaries),
}


def grouped(table, marks):
    numbers = [name for name in table.columns if table[name].dtype == pl.Float64]
    swap = str.maketrans(",.", marks)
    return table.with_columns(pl.Series(name, [f"{v:,.13f}".translate(swap) for v in table[name]]) for name in numbers)


def r_table(table, separator):
    text = table.with_row_index("", offset=1).cast({"": pl.String})
    return text.write_csv(separator=separator, quote_style="non_numeric").removeprefix(f'""{separator}')


FORMS = {
    "semicolons and decimal commas": lambda t: t.write_csv(separator=";", decimal_comma=True),
    "semicolons and decimal points": lambda t: t.write_csv(separator=";"),
    "quoted decimal commas": lambda t: t.write_csv(decimal_comma=True),
    "tabs": lambda t: t.write_csv(separator="\t"),
    "bars": lambda t: t.write_csv(separator="|"),
    "bom and crlf": lambda t: "\ufeff" + t.write_csv(line_terminator="\r\n"),
    "carriage returns": lambda t: t.write_csv(line_terminator="\r"),
    "no final newline": lambda t: t.write_csv().rstrip(),
    "all quoted": lambda t: t.write_csv(quote_style="always"),
    "header spelling": lambda t: t.rename(lambda name: f" {name.replace('_', ' ').title()} ").write_csv(),
    "title": lambda t: 'Fits, "final" of March\n\n' + t.write_csv(separator=";"),
    "padded title": lambda t: "Fits" + "," * (t.width - 1) + "\n" + t.write_csv(),
    "separator hint": lambda t: "sep=;\n" + t.write_csv(separator=";"),
    "empty rows": lambda t: t.write_csv().replace("\n", "\n\n  \n" + "," * (t.width - 1) + "\n,\n", 2),
    "trailing separator": lambda t: t.write_csv().replace("\n", ",\n"),
    "r row names": lambda t: t.with_row_index("", offset=1).write_csv(quote_style="non_numeric"),
    "r write.table": lambda t: r_table(t, " "),
    "r write.table with tabs": lambda t: r_table(t, "\t"),
    "TRUE": lambda t: t.write_csv().replace("true", "TRUE"),
    "yes": lambda t: t.write_csv().replace("true", "Yes"),
    "NA": lambda t: t.with_columns(has_intercept=None, n_continuous=None).write_csv(null_value="NA"),
    "thousands": lambda t: grouped(t, ",.").write_csv(),
    "european thousands": lambda t: grouped(t, ".,").write_csv(separator=";"),
    "spaced thousands": lambda t: grouped(t, "\u00a0,").write_csv(separator=";"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", TABLES)
def test_same_result_as_a_clean_table(tmp_path, name, form):
    table, rank = TABLES[name]
    (tmp_path / "t.csv").write_bytes(FORMS[form](table).encode())
    assert_same(rank(tmp_path / "t.csv"), when_clean(name))


@cache
def when_clean(name):
    table, rank = TABLES[name]
    return rank(table)


def summaries(tmp_path, text):
    (tmp_path / "s.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return modelrank.rank_summaries(tmp_path / "s.csv")


@pytest.fixture(scope="module")
def typed_by_hand(tmp_path_factory):
    text = "n, Model ID, n predictors, R²\n30, a b, 1, 64%\n30, c, 2, 65.5 %\n"
    return summaries(tmp_path_factory.mktemp("typed"), text).table


def test_a_space_after_the_separator_is_no_part_of_an_id(typed_by_hand):
    assert typed_by_hand["model_id"].to_list() == ["c", "a b"]


def test_percentages_are_fractions(typed_by_hand):
    assert typed_by_hand["r2"].to_list() == pytest.approx([0.655, 0.64])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model_id;n;n_predictors;rss;tss\na;30;1;1.500;2.000\n", "line 2: rss is '1.500', where the mark could be"),
        ('model_id,n,n_predictors,rss,tss\na,30,1,900,"2,000"\n', "line 2: tss is '2,000', where the mark could be"),
        ("model_id;n;n_predictors;r2\na;30;1;0,5\nb;30;1;0,6\nc;30;1;0.7\n", "line 4: r2 is '0.7', but other numbers"),
        ("model_id,n,n_predictors,r2\n \na,30,1,0,5\n", "line 3: 5 fields, but the header on line 1 has 4"),
        ("Title\nmodel_id,n,n_predictors,r2\n \na,30,one,0.5\n", "line 4: n_predictors is 'one'"),
        ("model_id,n,n_predictors,r2\na,30,1,#DIV/0!\n", "line 2: r2 is '#DIV/0!'"),
        ("model_id,n,n_predictors,r2\na,30,1,0.5\na ,30,1,0.6\n", "line 3: model_id is 'a ' here"),
        ('model_id,n,n_predictors,r2,note\na,30,1,0.5,"open\nb,30,1,0.6,x\n', "line 2: a quote is never closed"),
        ("model_id,n,n_predictors,r2,R2\na,30,1,0.5,0.6\n", "several columns that could be r2"),
        ("model_id,n,n_predictors,r2\nä,30,1,0.5\n".encode("cp1252"), "line 2: not UTF-8"),
        ("model_id,n,n_predictors,r2\n", "no rows"),
        ("model_id,n,n_predictors,r2\né,30,1,0.5\ne\u0301,30,1,0.6\n", "line 3: model_id is 'e\\u0301' here"),
        ("\n", "is empty"),
    ],
)
def test_damaged_or_ambiguous_text_names_the_file_line_and_cause(tmp_path, text, message):
    with pytest.raises(modelrank.InputError, match=rf"(?s)(?=.*s\.csv).*{re.escape(message)}"):
        summaries(tmp_path, text)


def test_na_in_a_value_is_a_violation_and_not_a_dropped_row(tmp_path):
    frame = RESIDUALS.with_columns(fitted=pl.when(pl.int_range(pl.len()) > 0).then("fitted"))
    frame.write_csv(tmp_path / "r.csv", null_value="NA")
    assert blamed(tmp_path) == {("007", "invalid_value")}


def test_text_and_parquet_files_share_a_folder(tmp_path):
    RESIDUALS.head(12).write_csv(tmp_path / "a.csv")
    RESIDUALS.tail(-12).write_parquet(tmp_path / "b.parquet")
    assert_same(modelrank.rank(tmp_path), modelrank.rank(RESIDUALS))


@pytest.mark.parametrize("name", ["default.txt", "unquoted.tsv"])
def test_what_rs_write_table_wrote(name):
    found = modelrank.rank(FIXTURES / "write_table" / name)
    assert found.table["model_id", "adj_r2"].row(0) == ("line", pytest.approx(0.52))


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("model_id,row_id,y,fitted\na,1,1,2\na,2,3,2\nTotal,,4,4\n", {}),
        ("model_id,row_id,y,fitted\na,1,1,2\na,2,3,2\n,TOTAL:,4,4\n", {}),
        ("row_id,y,a\n1,1,2\n2,3,2\nGrand total,4,4\n", {"candidates": "a"}),
    ],
)
def test_a_totals_row_is_named(tmp_path, text, columns):
    (tmp_path / "r.csv").write_text(text)
    with pytest.raises(modelrank.InputError, match=r"line 4: .* totals row"):
        modelrank.rank(tmp_path, columns=columns, out_of_sample=True)


def test_a_model_may_be_called_total(tmp_path):
    text = "model_id,n,n_predictors,r2\nsome,30,1,0.5\nmore,30,2,0.6\ntotal,30,3,0.7\n"
    assert summaries(tmp_path, text).winners["model_id"].to_list() == ["total"]


def test_a_quote_that_a_later_row_closes_swallows_nothing(tmp_path):
    with pytest.raises(modelrank.InputError, match="line 2: a quote is never closed"):
        summaries(tmp_path, 'model_id,n,n_predictors,r2,note\na,30,1,0.5,"open\nb,30,1,0.6,"x"\nc,30,1,0.4,\n')


SPARK_LABELS = ['12" pipe', '12"', '"a"', '","', "a,b", "C:\\new", "C:\\a,b\\", 'a\\"b', 'two\n"lines"', 'a""b']


def models_in(source, **options):
    return sorted(modelrank.rank(source, out_of_sample=True, **options).table["model_id"])


def test_what_spark_wrote():
    assert models_in(FIXTURES / "spark" / "labels.csv") == sorted(SPARK_LABELS)


def as_spark_writes(label):
    return '"' + re.sub(r'["\\]', r"\\\g<0>", label) + '"' if re.search('[",\n]', label) else label


def as_the_standard_has_it(label):
    return '"' + label.replace('"', '""') + '"'


@pytest.mark.parametrize("quoted", [as_spark_writes, as_the_standard_has_it])
@given(labels=st.sets(st.text('a"\\,\n', max_size=5), min_size=1, max_size=3))
def test_labels_come_back_under_either_way_of_quoting(tmp_path_factory, quoted, labels):
    labels = ['12" pipe', *(f"m{number}{label}".strip() for number, label in enumerate(labels))]
    path = tmp_path_factory.mktemp("quoting") / "r.csv"
    rows = [f"{quoted(label)},{row},{row},0.5\n" for label in labels for row in range(2)]
    path.write_text("".join(["model_id,row_id,y,fitted\n", *rows]))
    assert models_in(path) == sorted(labels)


@pytest.mark.parametrize("first", ["plain", '"two\nlines"'])
@pytest.mark.parametrize("last", ['12" pipe', '12"', '12", long'])
def test_an_escaped_quote_far_down(tmp_path, monkeypatch, first, last):
    monkeypatch.setattr("modelrank.read.formats.delimited._BATCH_BYTES", 512)
    rows = [f"{label},{row},{row},0.5\n" for label in (first, as_spark_writes(last)) for row in range(100)]
    (tmp_path / "r.csv").write_text("".join(["model_id,row_id,y,fitted\n", *rows]))
    assert models_in(tmp_path) == sorted([first.strip('"'), last])


def test_an_escaped_quote_in_the_header_alone(tmp_path):
    (tmp_path / "r.csv").write_text('"12\\" pipe",row_id,y,b\n1.5,1,1,2.5\n1.5,2,3,2.5\n')
    assert models_in(tmp_path, columns={"candidates": "*"}) == ['12" pipe', "b"]


def test_a_ragged_row_among_escaped_quotes_is_named(tmp_path):
    with pytest.raises(modelrank.InputError, match=r"stands for a quote.*line 3: 3 fields"):
        summaries(tmp_path, 'model_id,n,n_predictors,r2\n"12\\" pipe",30,1,0.5\nb,30,1\n')


@pytest.mark.parametrize("gap", ["", "NA"])
@pytest.mark.parametrize("prediction", ["2", "2.5"])
def test_an_empty_column_of_a_wide_table_is_a_model_without_predictions(tmp_path, gap, prediction):
    (tmp_path / "r.csv").write_text(f"row_id,y,a,failed\n1,1,{prediction},{gap}\n2,3,2,{gap}\n")
    assert blamed(tmp_path, out_of_sample=True, columns={"candidates": "*"}) == {("failed", "invalid_value")}


def test_an_empty_column_without_a_header_is_no_model(tmp_path):
    (tmp_path / "r.csv").write_text("row_id,y,,a,b,\n1,1,,2.5,1.5,\n2,3,,2,1,\n")
    assert models_in(tmp_path, columns={"candidates": "*"}) == ["a", "b"]


def test_a_quoted_value_may_span_lines(tmp_path):
    assert summaries(tmp_path, 'model_id,n,n_predictors,r2,note\na,30,1,0.5,"two\nlines"\n').table.height == 1


def test_the_last_number_of_a_large_spooled_file_can_decide_the_decimal_mark(tmp_path):
    frame = candidates(n=60_000, n_models=2).drop("leverage").with_columns(pl.col("y", "fitted").round(3))
    frame = changed(frame, "m1", 59_999, fitted=0.5).with_columns(row_id=pl.format("a fairly long id {}", "row_id"))
    ambiguous = frame.write_csv(separator=";", decimal_comma=True, float_precision=3)
    (tmp_path / "r.csv").write_text(ambiguous.removesuffix("00;1\n") + ";1\n")  # the last 0,500 becomes 0,5
    spooling = Workers(tuning=Tuning(spool_bytes=0))
    on_disk, _ = rank_residuals(Sources(tmp_path), Settings(out_of_sample=True), spooling)
    assert_same(on_disk, modelrank.rank(frame, out_of_sample=True))


@pytest.fixture(params=["csv.gz", "tsv.bz2", "csv.zst", "arrow", "feather", "arrows"])
def packed_file(request, tmp_path):
    suffix = request.param
    path = tmp_path / f"r.{suffix}"
    if "." in suffix:
        with pa.output_stream(path) as stream:
            stream.write(RESIDUALS.write_csv().encode())
    elif suffix == "arrows":
        RESIDUALS.write_ipc_stream(path)
    else:
        RESIDUALS.write_ipc(path, compression="zstd")
    return path


def test_compressed_text_and_arrow_files(packed_file):
    assert_same(modelrank.rank(packed_file.parent), when_clean("residuals"))


def test_such_a_file_that_is_cut_short_is_named(packed_file):
    packed_file.write_bytes(packed_file.read_bytes()[:-60])
    with pytest.raises(modelrank.InputError, match=re.escape(packed_file.name)):
        modelrank.rank(packed_file.parent)


@pytest.mark.parametrize(
    ("name", "write", "called"),
    [
        ("r.xlsx", lambda path: zipfile.ZipFile(path, "w").writestr("xl/workbook.xml", ""), "xlsx"),
        ("000000_0", lambda path: orc.write_table(RESIDUALS.to_arrow(), path), "ORC"),
        ("r.jsonl", RESIDUALS.write_ndjson, "JSON lines"),
        ("r.avro", RESIDUALS.write_avro, "Avro"),
    ],
)
def test_a_format_that_is_not_read_is_named(tmp_path, name, write, called):
    write(tmp_path / name)
    with pytest.raises(modelrank.InputError, match=f"{name} is .*{called}"):
        modelrank.rank(tmp_path)

"""Formulas in `terms`."""

import json

import duckdb
import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from pytest import approx

import modelrank
from modelrank.core.terms import read_terms
from support import ROOT, rows


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("y ~ a*b", "a b a:b"),
        ("log(y) ~ (a + b + c)^2 - a:c", "a b c a:b b:c"),
        ("y~a*b-1", "a b a:b"),
        ("~ a/b + 0", "a a:b"),
        ("a + b %in% a", "a b:a"),
        ("Sepal.Length*splines::ns(x,df=3)", "Sepal.Length splines::ns(x,df=3) Sepal.Length:splines::ns(x,df=3)"),
        ("Days+(Days|Subject)", "Days (Days|Subject)"),
        ("I(a*b)+log-size+x^2", "I(a*b) log-size x^2"),
        ("km/h+%fat+income-2020+cost(usd)", "km/h %fat income-2020 cost(usd)"),
        ("y ~ 1", ""),
    ],
)
def test_expansion(text, terms):
    assert read_terms([text]) == {text: terms.split()}


UNEXPANDABLE = ["y ~ .", "y ~ a + (b", "y ~ %a", "*".join("abcdefghijklmnopqrstuvwxyz")]


@pytest.mark.parametrize("text", UNEXPANDABLE)
def test_a_formula_that_cannot_be_expanded_has_no_terms(text):
    assert read_terms([text]) == {text: None}


@pytest.mark.parametrize("text", UNEXPANDABLE)
def test_a_formula_that_cannot_be_expanded_is_reported(text, caplog):
    read_terms([text])
    assert "no nested test" in caplog.text


def test_a_formula_keeps_its_nested_test():
    cars = pl.read_csv(ROOT / "data" / "mtcars" / "mtcars.csv").to_pandas()
    fits = {name: smf.ols(name, cars).fit() for name in ("mpg ~ hp*wt", "mpg ~ wt + hp", "mpg ~ wt:hp")}
    found = rows(modelrank.rank(modelrank.residual_table(fits).with_columns(terms="model_id")))
    for smaller in ("mpg ~ wt + hp", "mpg ~ wt:hp"):
        assert found[smaller]["nested_pvalue"] == approx(fits["mpg ~ hp*wt"].compare_f_test(fits[smaller])[1])


@pytest.mark.parametrize(
    "terms", [["a", "poly(b, 2)", "a:c"], ["a"], [], ["wt", "C(g)[T.b]", "driver's age", 'relevel(g, "a")']]
)
def test_a_list_as_tools_print_it_into_a_text_file(terms):
    in_duckdb = duckdb.connect().execute("select ?::varchar[]::varchar", [terms]).fetchone()[0]
    texts = [str(terms), str(np.array(terms)), in_duckdb]
    if terms:
        quoted = ", ".join(json.dumps(term) for term in terms)
        texts.append(f"c({quoted})")
    assert read_terms(texts) == dict.fromkeys(texts, terms)


def test_a_sum_of_names_in_brackets_is_no_list():
    (terms,) = read_terms(["[x 1]+[x 2]"]).values()
    assert len(terms) == 2


def test_a_name_in_brackets_is_the_same_alone_as_in_a_sum():
    small, large = read_terms(["[x 1]", "[x 1]+[x 2]"]).values()
    assert set(small) < set(large)

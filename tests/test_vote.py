"""The vote, against a brute-force reading of its rule."""

import math
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import modelrank
from support import blamed, candidates, changed, clean_selection, violations

N = 6
Y = pl.col("y")
WEIGHT = pl.col("sample_weight")
ROW = pl.col("row_id")


def on_row(row, **values):
    return lambda frame: changed(frame, frame["model_id"][0], row, **values)


# Each is large enough to show in Float32, so that agreement is the same in every form.
DEPARTURES = {
    "drop 1": lambda frame: frame.filter(ROW != 1),
    "drop 2": lambda frame: frame.filter(ROW != 2),
    "add": lambda frame: pl.concat([frame, frame.tail(1).with_columns(row_id=pl.lit(77, pl.Int64))]),
    "rename": on_row(3, row_id=55),
    "repeat": lambda frame: pl.concat([frame, frame.head(1)]),
    "no id": on_row(0, row_id=None),
    "other y": on_row(4, y=Y + 0.5),
    "smaller y": lambda frame: frame.with_columns(Y / 1000, pl.col("fitted") / 1000),
    "nan y": on_row(5, y=math.nan),
    "other weight": on_row(0, sample_weight=9.0),
    "negative weight": on_row(4, sample_weight=-1.0),
    "other cluster": on_row(5, shop=9),
    "no cluster": on_row(4, shop=None),
}
WITH_RESIDUAL = {"residual": Y - pl.col("fitted")}
FORMS = {
    "y and fitted": lambda frame: frame,
    "y and residual": lambda frame: frame.with_columns(**WITH_RESIDUAL).drop("fitted"),
    "rebuilt": lambda frame: frame.with_columns(**WITH_RESIDUAL).drop("y"),
    "rebuilt from afar": lambda frame: frame.with_columns(fitted=Y - 1e4, residual=1e4).drop("y"),
    "all three": lambda frame: frame.with_columns(**WITH_RESIDUAL),
    "float32": lambda frame: frame.cast({"y": pl.Float32, "sample_weight": pl.Float32}),
    "text ids": lambda frame: frame.cast({"row_id": pl.String}).reverse(),
}


@st.composite
def elections(draw):
    """Candidates that share a few versions of the table, so that classes, draws and minorities are common."""
    departures = st.lists(st.sampled_from(list(DEPARTURES)), max_size=3, unique=True)
    versions = draw(st.lists(departures, min_size=1, max_size=4))
    candidate = st.tuples(st.sampled_from(versions), st.sampled_from(list(FORMS)))
    return draw(st.lists(candidate, min_size=2, max_size=7))


def winning_class(tables):
    """Of all sets of voters that agree, the largest; then the one with more rows; then the one with the first id."""
    rows = {name: table["row_id", "y", "sample_weight", "shop"].rows() for name, table in tables.items()}
    voters = [
        name
        for name, own in rows.items()
        if len({row[0] for row in own}) == len(own)
        and all(None not in row and math.isfinite(row[1]) and row[2] >= 0 for row in own)
    ]
    subsets = (members for size in range(len(voters)) for members in combinations(voters, size + 1))
    classes = [members for members in subsets if len({frozenset(rows[name]) for name in members}) == 1]
    return set(min(classes, key=lambda members: (-len(members), -len(rows[members[0]]), min(members)), default=()))


@given(st.lists(elections(), min_size=4, max_size=4), st.integers(0, 2**32))
def test_the_ranked_candidates_are_the_winning_class(segments, seed):
    line = candidates(N, seed, weighted=True, n_models=2).filter(model_id="m1").drop("leverage")
    sound = line.with_columns(area=-1, shop=ROW // 2)
    names = np.random.default_rng(seed).permutation(list("abcdefg")).tolist()
    frames = [sound]
    expected = {(-1, "m1")}
    for area, election in enumerate(segments):
        tables = {}
        for name, (departures, form) in zip(names, election, strict=False):
            tables[name] = sound.with_columns(area=area, model_id=pl.lit(name))
            for departure in departures:
                tables[name] = DEPARTURES[departure](tables[name])
            frames.append(FORMS[form](tables[name]))
        expected |= {(area, name) for name in winning_class(tables)}
    found = modelrank.rank(frames, by="area", columns={"cluster": "shop"}, on_violation="exclude", out_of_sample=True)
    assert set(found.table.drop_nulls("rank")["area", "model_id"].rows()) == expected


def test_blunt_candidates_side_with_the_larger_of_two_sharp_classes():
    line = candidates().filter(model_id="m1")
    shifted = line.with_columns(Y * (1 + 1e-10))
    tables = {"a": line, "b": shifted, "c": shifted, **dict.fromkeys("de", line.cast({"y": pl.Float32}))}
    assert blamed([table.with_columns(model_id=pl.lit(name)) for name, table in tables.items()]) == {
        ("a", "response_differs")
    }


def test_the_sharpest_member_lends_its_digits():
    clean = candidates()
    frames = [part.cast({"y": pl.Float32}) if name != "m3" else part for (name,), part in clean.group_by("model_id")]
    assert modelrank.rank(frames).table["tss"][0] == clean_selection().table["tss"][0]


def test_many_that_differ_in_their_last_digits_do_not_hide_a_pair():
    line = candidates(2000).filter(model_id="m1")
    odd = [changed(line, "m1", row, y=Y * (1 + 1e-12)).with_columns(model_id=pl.lit(f"a{row}")) for row in range(30)]
    pair = [line.with_columns(model_id=pl.lit(name)) for name in "yz"]
    assert {name for name, _ in blamed(pl.concat(odd + pair))} == {f"a{row}" for row in range(30)}


@pytest.fixture(scope="module", params=["numbers", "text"])
def tall_and_tiny(request):
    """The violations of 2,000 candidates of two rows, beside one of 200,000 other rows."""
    tall = candidates(200_000, n_models=1)
    tiny = tall.head(4000).with_columns(model_id=pl.format("t{}", ROW // 2), row_id=ROW + 10**6)
    ids = ROW if request.param == "numbers" else pl.format("policy {}", ROW)
    return violations(pl.concat([tall, tiny]).with_columns(row_id=ids))


def test_one_tall_candidate_is_the_reference_for_thousands_of_tiny_ones(tall_and_tiny):
    assert set(tall_and_tiny["rule", "n_rows"].rows()) == {("missing_rows", 200_000), ("extra_rows", 2)}


def test_each_tiny_candidate_gets_both_its_violations(tall_and_tiny):
    assert tall_and_tiny.height == 4000


def test_five_rows_of_the_tall_candidate_serve_as_examples(tall_and_tiny):
    assert len(tall_and_tiny["examples"][1]) == 5


@pytest.fixture(scope="module", params=["m0", "m3"])
def diverged(request):
    return request.param


@pytest.fixture(scope="module")
def with_diverged(diverged):
    frame = candidates().with_columns(fitted=pl.when(model_id=diverged).then(1e17).otherwise("fitted"))
    return modelrank.rank(FORMS["rebuilt"](frame), family="gaussian").table


def test_a_fit_that_diverged_on_every_row_comes_last(diverged, with_diverged):
    assert with_diverged["model_id"][-1] == diverged


def test_a_fit_that_diverged_on_every_row_does_not_lend_its_digits(with_diverged):
    assert with_diverged["tss"][0] == pytest.approx(clean_selection().table["tss"][0])

"""How blocks are joined, how rivals are allowed for, and the one meaning of "clearly worse"."""

import numpy as np
import polars as pl
import pytest
from paired import paired_p
from pytest import approx
from scipy.signal import lfilter

import modelrank
from support import fit, query


def predictions(name, errors):
    """`errors` has a row for each candidate, and they are called m0, m1, ..."""
    n_models, n_rows = np.shape(errors)
    y = np.tile(np.arange(n_rows) % 7.0, n_models)
    models = np.repeat([f"m{number}" for number in range(n_models)], n_rows)
    ids = {"case": str(name), "model_id": models, "row_id": np.tile(np.arange(n_rows), n_models)}
    return pl.DataFrame({**ids, "y": y, "fitted": y - np.ravel(errors)})


def ranked(cases, **settings):
    frame = pl.concat(predictions(name, errors) for name, errors in cases.items())
    return modelrank.rank(frame, by="case", out_of_sample=True, **settings)


def noise(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape)


def autoregressive(seed, *shape):
    return lfilter([0.6], [1, -0.8], noise(seed, *shape))


GOOD = noise(0, 150)
POOR = 1.2 * noise(1, 150)
HUGE = np.where(np.arange(150) == 9, 1e4, 0)
CASES = {
    "pair": [GOOD, POOR],
    "copies": [GOOD, POOR, GOOD, GOOD, GOOD * (1 + 1e-13)],
    "near copy": [GOOD, GOOD + 1e-7 * noise(2, 150)],
    "unlike rivals": [GOOD, POOR, *(np.random.default_rng(seed).permutation(GOOD) * 1.0001 for seed in range(3))],
    "one huge error": [GOOD, 3 * GOOD + HUGE],
    "clusters": [np.repeat(GOOD[:10], 16), np.repeat(1.5 * POOR[:10], 16)],
    "long": [noise(3, 1024), 1.05 * noise(4, 1024)],
    "good choice": [3 * POOR, GOOD, POOR],
    "forty": noise(5, 40, 150) * np.linspace(1, 2, 40)[:, None],
}


@pytest.fixture(scope="module")
def cases():
    """Each has m1 as its choice, except that with forty candidates, which has a poor one."""
    pins = {f"case={name}": "m30" if name == "forty" else "m1" for name in CASES}
    workings = ranked(CASES, pin=pins).workings
    return {(row["segment"].removeprefix("case="), row["model_id"]): row for row in workings.to_dicts()}


def extra_loss(case, worse, better, rows_in_block=1):
    errors = np.array(CASES[case])
    return (errors[worse] ** 2 - errors[better] ** 2).reshape(-1, rows_in_block).sum(axis=1)


@pytest.mark.parametrize(("case", "rows_in_block"), [("pair", 1), ("long", 4), ("clusters", 16)])
def test_blocks_are_as_fine_as_the_dependence_allows(cases, case, rows_in_block):
    assert cases[case, "m1"]["p_worse"] == approx(paired_p(extra_loss(case, 1, 0, rows_in_block)))


def test_a_near_copy_keeps_the_digits_of_its_difference(cases):
    assert cases["near copy", "m0"]["p_behind_selected"] == approx(paired_p(extra_loss("near copy", 0, 1)), rel=1e-5)


def test_copies_of_a_rival_count_as_one(cases):
    assert cases["copies", "m1"]["p_worse"] == approx(cases["pair", "m1"]["p_worse"])


def test_unlike_rivals_count_as_more_than_half_of_their_number(cases):
    least = min(paired_p(extra_loss("unlike rivals", 1, rival)) for rival in (0, 2, 3, 4))
    assert 2 < cases["unlike rivals", "m1"]["p_worse"] / least <= 4


def test_one_huge_error_does_not_save_a_candidate_that_loses_everywhere(cases):
    assert cases["one huge error", "m1"]["contender"] is False


def test_a_choice_beyond_the_best_few_is_tested_too(cases):
    assert cases["forty", "m35"]["p_behind_selected"] == approx(paired_p(extra_loss("forty", 35, 30)))


def test_no_contender_is_clearly_behind_the_choice(cases):
    assert {row["contender"] for row in cases.values() if row["is_clearly_behind_selected"]} == {False}


def test_the_best_predictor_is_clearly_ahead_of_a_poor_choice(cases):
    assert cases["forty", "m0"]["is_clearly_ahead_of_selected"] is True


def test_other_segments_change_no_bit_of_a_verdict(cases):
    alone = ranked({"forty": CASES["forty"]}).table
    assert alone["p_worse"].to_list() == [cases["forty", model]["p_worse"] for model in alone["model_id"]]


DESIGNS = {
    "independent": lambda seed: noise(seed, 5, 200),
    "autoregressive": lambda seed: autoregressive(seed, 5, 200),
    "two autoregressive among poor ones": lambda seed: [*autoregressive(seed, 2, 200), *3 * noise(1000 + seed, 6, 200)],
    "sixty": lambda seed: noise(seed, 60, 30),
}


@pytest.mark.parametrize("design", DESIGNS)
def test_a_truly_best_model_is_kept(design):
    table = ranked({seed: DESIGNS[design](seed) for seed in range(200)}).table
    assert table.filter(pl.col("model_id").is_in(["m0", "m1"]))["contender"].mean() >= 0.93


def test_renumbering_independent_rows_hardly_moves_a_p_value():
    errors = np.array([noise(0, 5000), 1.03 * noise(1, 5000)])
    table = ranked({seed: np.random.default_rng(seed).permutation(errors, axis=1) for seed in range(40)}).table
    p = table.filter(rank=2)["p_behind"]
    assert p.quantile(0.9) < 3 * p.quantile(0.1)


def test_changes_calls_only_the_real_ones_better(tmp_path):
    subsets = [[0], [0, 1], [0, 2], [0, 3], [0, 1, 2]]
    for night in (1, 2):
        tables = []
        for region in range(60):
            x = noise(1000 * night + region, 150, 5)
            matters = 1 if region < 4 else 0
            y = x[:, 0] + matters * x[:, 1 if night == 1 else 3] + x[:, 4]
            tables += [fit(str(subset), y, x[:, subset]).with_columns(region=region) for subset in subsets]
        modelrank.rank(pl.concat(tables), by="region", rank_by="aic").publish(tmp_path, as_of=f"2026-01-0{night}")
    assert query(tmp_path, "select region from changes where cause = 'better' order by 1") == [(0,), (1,), (2,), (3,)]

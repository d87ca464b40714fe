"""A segment stays itself from run to run, whatever the order of `by` and the spelling of its names and values."""

import datetime as dt
import logging
import shutil

import numpy as np
import polars as pl
import pytest

import modelrank
from modelrank.store import respelling
from support import query

NOISE = np.random.default_rng(0).normal(size=60)
CHANGES = "select previous_model_id, model_id, cause from changes"
RESPELLINGS = {
    "order": ({"region": "north", "line": "auto"}, {"line": "auto", "region": "north"}),
    "name": ({"Sales Area": "north"}, {"sales_area": "north"}),
    "number": ({"share": "1.0"}, {"share": 1}),
    "date": ({"day": "2026/02/01"}, {"day": dt.date(2026, 2, 1)}),
}


def ranked(winner, *segments):
    """Models a and b, of which one is far better. `by` is in the order of the first segment's keys."""
    fits = [
        pl.DataFrame({"model_id": model, "row_id": range(60), "y": np.arange(60.0)}).with_columns(
            fitted=pl.col("y") + NOISE * (0.1 if model == winner else 3)
        )
        for model in "ab"
    ]
    rows = pl.concat(fits).join(pl.DataFrame(segments), how="cross")
    return modelrank.rank(rows, by=list(segments[0]), out_of_sample=True)


def publish(output, day, winner, *segments):
    ranked(winner, *segments).publish(output, run_id=f"day{day}", as_of=f"2026-01-0{day}")


@pytest.fixture(scope="module", params=RESPELLINGS)
def respelled(request):
    earlier, later = RESPELLINGS[request.param]
    return ranked("a", earlier), ranked("b", later)


@pytest.fixture(scope="module")
def in_order(respelled, tmp_path_factory):
    output = tmp_path_factory.mktemp("in order")
    for day, selection in enumerate(respelled, start=1):
        selection.publish(output, run_id=f"day{day}", as_of=f"2026-01-0{day}")
    return output


@pytest.fixture
def parsed(monkeypatch):
    """The labels that are compared by their meaning."""
    labels = []
    segments_named = respelling.segments_named

    def watched(earlier, later):
        labels.extend([*earlier, *later])
        return segments_named(earlier, later)

    monkeypatch.setattr(respelling, "segments_named", watched)
    return labels


def test_a_change_is_seen(in_order):
    assert query(in_order, CHANGES) == [("a", "b", "better")]


def test_winner_history_goes_on(in_order):
    assert query(in_order, "select previous_model_id, changed from winner_history") == [(None, False), ("a", True)]


def test_the_previous_choice_is_stored_beside_the_winner(in_order):
    assert pl.read_parquet(in_order / "runs" / "day2" / "winners.parquet")["previous_model_id"].to_list() == ["a"]


def test_a_change_is_seen_after_a_backfill(respelled, tmp_path):
    earlier, later = respelled
    later.publish(tmp_path, as_of="2026-01-02")
    earlier.publish(tmp_path, as_of="2026-01-01")
    assert query(tmp_path, CHANGES) == [("a", "b", "better")]


def test_the_run_before_may_be_deleted(in_order, tmp_path):
    shutil.copytree(in_order / "runs" / "day2", tmp_path / "runs" / "day2")
    assert query(tmp_path, "select model_id, previous_model_id from winner_history") == [("b", None)]


def test_the_log_names_the_change_and_no_loss(tmp_path, caplog):
    publish(tmp_path, 1, "a", {"x": 1, "z": 2})
    with caplog.at_level(logging.INFO, "modelrank.store"):
        publish(tmp_path, 2, "b", {"z": 2, "x": 1})
    assert caplog.messages == ["The choice changed in 1 segment: 'z=2/x=1 a -> b'. The view changes says why."]


def test_the_same_choice_under_another_label_is_no_change(tmp_path):
    publish(tmp_path, 1, "a", {"x": 1, "z": 2})
    publish(tmp_path, 2, "a", {"z": 2, "x": 1})
    assert query(tmp_path, CHANGES) == []


def test_values_that_swap_columns_are_another_segment(tmp_path):
    publish(tmp_path, 1, "a", {"x": 1, "z": 2})
    publish(tmp_path, 2, "a", {"z": 1, "x": 2})
    assert query(tmp_path, "select x, z, cause from changes") == [(1, 2, "segment_gone"), (2, 1, "new_segment")]


@pytest.mark.parametrize(
    "days",
    [
        [[{"x": 1, "z": 2}], [{"z": 9, "x": 9}], [{"z": 2, "x": 1}]],
        [[{"x": 1, "z": 2}], [{"x": 9, "z": 9}], [{"z": 2, "x": 1}]],
        [[{"x": "1.0"}, {"x": "9.0"}], [{"x": 9}], [{"x": 1}]],
    ],
    ids=str,
)
def test_a_segment_that_was_absent_when_labels_changed_keeps_its_past(tmp_path, days):
    for day, (winner, segments) in enumerate(zip("abb", days, strict=True), start=1):
        publish(tmp_path, day, winner, *segments)
    assert query(tmp_path, "select previous_model_id from winner_history where is_latest") == [("a",)]


def test_labels_that_are_equal_as_text_are_not_parsed(tmp_path, parsed):
    publish(tmp_path, 2, "a", {"x": 1}, {"x": 2}, {"x": 3})
    publish(tmp_path, 1, "a", {"x": 1}, {"x": 2}, {"x": 4})
    assert set(parsed) == {"x=3", "x=4"}


def test_reading_runs_that_came_in_order_parses_no_label(tmp_path, parsed):
    for day in (1, 2, 3):
        publish(tmp_path, day, "a", {"x": 0}, {"x": day})
    parsed.clear()
    query(tmp_path, CHANGES)
    assert parsed == []


@pytest.fixture(scope="module")
def many_columns(tmp_path_factory):
    output = tmp_path_factory.mktemp("many columns")
    segment = {
        "a/b=c": "50%/%2F",
        "day": dt.date(2026, 2, 1),
        "share": 0.5,
        "is_new": True,
        "rank": 7,
        "cause": "fire",
        "changed": "no",
    }
    publish(output, 1, "a", segment)
    publish(output, 2, "b", segment)
    return output


@pytest.mark.parametrize("view", ["changes", "winner_history"])
def test_by_columns_have_the_values_and_types_of_the_selection(many_columns, view):
    sql = 'select distinct "a/b=c", day, share, is_new, by_rank from {}'
    with modelrank.connect(many_columns) as connection:
        assert connection.sql(sql.format(view)).pl().equals(connection.sql(sql.format("selection")).pl())


@pytest.mark.parametrize(
    ("view", "last"), [("changes", ["by_cause", "changed"]), ("winner_history", ["cause", "by_changed"])]
)
def test_by_columns_follow_segment_and_give_way_to_the_views_own(many_columns, view, last):
    names = [name for name, *_ in query(many_columns, f"describe {view}")]
    assert names[names.index("segment") + 1 :][:7] == ["a/b=c", "day", "share", "is_new", "by_rank", *last]


def test_a_by_column_that_a_run_lacks_is_null(tmp_path):
    publish(tmp_path, 1, "a", {"year": 2026})
    publish(tmp_path, 2, "a", {"area": "north"})
    assert query(tmp_path, "select area, year from winner_history") == [(None, 2026), ("north", None)]


@pytest.mark.parametrize(
    ("earlier", "later", "shown"), [("north", 7, ["north", "7"]), (0.5, 7, [0.5, 7.0]), ("007", 7, ["007", "7"])]
)
def test_earlier_values_that_do_not_fit_the_last_type_are_kept(tmp_path, earlier, later, shown):
    publish(tmp_path, 1, "a", {"area": earlier})
    publish(tmp_path, 2, "a", {"area": later})
    assert [area for (area,) in query(tmp_path, "select area from winner_history")] == shown

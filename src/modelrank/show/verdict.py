"""A ranking for a person: who wins and a short table, readable at 80 columns."""

from collections.abc import Iterator, Sequence

import polars as pl

from modelrank.core.published import SELECTION_COLUMNS
from modelrank.core.result import Result
from modelrank.core.text import plural
from modelrank.show.forecasts import on_coverage, on_the_backtest
from modelrank.show.grid import Columns
from modelrank.show.incumbency import missing_incumbents
from modelrank.show.meaning import meanings
from modelrank.show.passages import Line, Passage, Sheet
from modelrank.show.shown import (
    DETAILS,
    FORECAST_FIGURES,
    NOTHING,
    SUMS,
    as_shown,
    count,
    criterion_titles,
    figure,
    fit_figures,
    loss_titles,
    margin,
    percent,
    score_text,
    share_title,
)
from modelrank.show.wording import (
    DOUBTS,
    Row,
    doubts_of,
    on_prediction,
    on_the_choice,
    on_the_figures,
    on_the_final_test,
    on_the_scales,
    outcomes,
)
from modelrank.stats.flags import FLAGS
from modelrank.stats.policies import REASONS
from modelrank.stats.standing import overall

_CANDIDATES_SHOWN = 12
_SEGMENTS_IN_FULL = 3
_SEGMENTS_SHOWN = 12
_MODELS_SHOWN = 5
_IS_SHOWN = (pl.int_range(pl.len()).over("segment") < _CANDIDATES_SHOWN) | pl.col("selected")
_YES_NO = {True: "yes", False: "no", None: NOTHING}
_TEXTS = ("segment", "winner", "model", "family", "criterion", "flags")
_SIZES = {"n_predictors": "p", "edf": "edf", "n_parameters": "K"}
_SEE_ALL = "use --format csv, or SQL, for all"


def verdict_of(result: Result) -> Iterator[Passage]:
    # Users' own columns stay out, since they could have the names of those that are added here.
    table = as_shown(result.table.select(*SELECTION_COLUMNS).hstack(result.workings.select(DETAILS)))
    winners = outcomes(table)
    is_backtest = table["is_backtest"].all()
    yield from missing_incumbents(result)
    if table["segment"].n_unique() <= _SEGMENTS_IN_FULL:
        for segment in table.partition_by("segment"):
            yield from _segment(segment, winners)
        yield from _legend(table.filter(_IS_SHOWN))
    else:
        standing = overall(result.table, result.workings)
        if is_backtest:
            yield from (Line(" ".join(on_the_backtest(standing, table, result.settings.baseline))), Line())
        yield from _winners(table, winners)
        yield from _legend(winners.head(_SEGMENTS_SHOWN))
        yield from _standing(standing, table)
        yield from _final_tests(winners)
    if sentence := on_coverage(result.coverage, table):
        yield Line(sentence)
    yield from meanings(result.yardsticks)


def _legend(shown: pl.DataFrame) -> Iterator[Passage]:
    for flag in shown["flags"].explode(empty_as_null=False).drop_nulls().unique().sort():
        yield Line(f"{flag}: {FLAGS[flag].meaning}.", "dim")
    yield from (Line(note, "dim") for note in on_the_figures(shown))


def _segment(segment: pl.DataFrame, winners: pl.DataFrame) -> Iterator[Passage]:
    label = segment["segment"][0]
    if label:
        yield Line(label, "bold")
    winner = next(winners.filter(segment=label).iter_rows(named=True), None)
    yield from _choice(winner)
    shown = segment.filter(_IS_SHOWN)
    beside = [name for name in fit_figures(shown) if name != shown["ranked_by"][0]][:1]
    spare = (*beside, "rmsse", "skill", "gini", *_SIZES.values(), "coverage_error", "bias", "mase", "wape")
    yield from (Line(), _sheet(_candidate_columns(shown, beside), spare), Line())
    if segment.height > shown.height:
        more = plural(segment.height - shown.height, "more candidate")
        n_unranked = segment["rank"].null_count() - shown["rank"].null_count()
        if n_unranked:
            more += f", {n_unranked:,} of them unranked"
        yield Line(f"{more}; {_SEE_ALL}.")
    if winner and winner["n_final"]:
        yield Line(f"Final test. {on_the_final_test(winner)}")
        yield Line()


def _choice(winner: Row | None) -> Iterator[Passage]:
    if winner is None:
        yield Line("No candidate could be selected.")
        return
    for sentence in filter(None, (on_the_choice(winner), on_the_scales(winner), on_prediction(winner))):
        yield Line(sentence)
    for doubt in doubts_of(winner):
        yield Line(f"Warning: {winner['model_id']} is selected, but {doubt}.", "yellow")


def _candidate_columns(shown: pl.DataFrame, beside: Sequence[str]) -> Columns:
    columns = {"rank": [count(rank) for rank in shown["rank"]], "model": shown["model_id"].to_list()}
    families = shown["family"].str.replace(r"\(.*", "").fill_null(NOTHING)
    if families.n_unique() > 1:
        columns["family"] = families.to_list()
    size = next((name for name in _SIZES if shown[name].count() == shown["n_parameters"].count()), None)
    if size:
        columns[_SIZES[size]] = [count(each) for each in shown[size]]
    if shown.filter("selected", pl.col("rank").ne_missing(1)).height:
        columns["chosen"] = ["yes" if is_selected else "" for is_selected in shown["selected"]]
    is_loss = shown["is_loss"][0]
    columns |= _score_columns(shown.with_columns(ranked_by="measured_on", score="measure"))
    columns["behind" if is_loss else "delta"] = [margin(value, is_loss) for value in shown["behind"]]
    if shown["ranked_by"][0] in ("aic", "aicc"):
        columns["weight"] = [NOTHING if weight is None else f"{weight:.3f}" for weight in shown["akaike_weight"]]
    if shown["is_backtest"][0]:
        columns |= _forecast_columns(shown)
    else:
        columns |= {name: [figure(value) for value in shown[name]] for name in (*beside, "gini")}
    columns["coverage_error"] = [percent(value) for value in shown["coverage_error"]]
    columns["skill"] = [percent(value) for value in shown["skill"]]
    columns["contender"] = [_YES_NO[is_contender] for is_contender in shown["contender"]]
    columns["flags"] = shown["flags"].list.join(" ").to_list()
    return columns


def _forecast_columns(shown: pl.DataFrame) -> Columns:
    """Those that are not the criterion."""
    others = {name: spell for name, spell in FORECAST_FIGURES.items() if f"holdout_{name}" not in shown["ranked_by"]}
    return {name: list(map(spell, shown[f"holdout_{name}"])) for name, spell in others.items()}


def _score_columns(shown: pl.DataFrame) -> Columns:
    """A mean does not go under the name of the column that holds the sum."""
    names = ["mean loss" if criterion in SUMS else criterion for criterion in shown["ranked_by"]]
    if shown["is_backtest"].all():
        names = [name.removeprefix("holdout_") for name in names]  # it has no other rows
    scores = [score_text(*row) for row in shown["score", "ranked_by", "is_loss"].iter_rows()]
    if len(set(names)) == 1:
        return {names[0]: scores}
    return {"criterion": names, "score": scores}


def _winners(table: pl.DataFrame, winners: pl.DataFrame) -> Iterator[Passage]:
    n_segments = table["segment"].n_unique()
    yield Line(f"Winners on {criterion_titles(table)} in {n_segments:,} segments, of {table.height:,} candidates.")
    rivalled = winners.filter(pl.col("n_contenders") > 1)
    if rivalled.height:
        where = plural(rivalled.height, "segment")
        yield Line(f"In {where}, a rival could be as good as the best on {loss_titles(rivalled)}.")
    passed_over = winners.filter(pl.col("rank").ne_missing(1))
    for reason, n_passed in passed_over["reason"].value_counts().sort("reason").iter_rows():
        why = REASONS[reason].format(top="another")
        yield Line(f"In {plural(n_passed, 'segment')} the choice is not rank 1: {why}.")
    yield from _troubles(winners, n_segments)
    shown = winners.head(_SEGMENTS_SHOWN)
    columns = {
        "segment": shown["segment"].to_list(),
        "winner": shown["model_id"].to_list(),
        **_score_columns(shown),
        "ahead by": [margin(lead, is_loss) for lead, is_loss in shown["margin", "is_loss"].iter_rows()],
        **(_forecast_columns(shown) if shown["is_backtest"].all() else {}),
        "rivals": [count(n_contenders - 1 if n_contenders else None) for n_contenders in shown["n_contenders"]],
        "flags": shown["flags"].list.join(" ").to_list(),
    }
    yield from (Line(), _sheet(columns, ("rmsse", "bias", "mase", "wape")), Line())
    if shown["n_contenders"].count():
        yield Line("rivals: how many other candidates could be as good as the best.", "dim")
    if shown.filter(pl.col("measured_on") != pl.col("ranked_by")).height:
        yield Line(f"{NOTHING}: a series without a scale. Its plain error gives the same order.", "dim")
    if passed_over.height:
        yield Line("ahead by: it is negative where the choice is not rank 1.", "dim")
    if winners.height > shown.height:
        yield Line(f"{plural(winners.height - shown.height, 'more segment')}; {_SEE_ALL}.")


def _troubles(winners: pl.DataFrame, n_segments: int) -> Iterator[Passage]:
    troubles = {"no candidate could be selected": n_segments - winners.height}
    for doubt in DOUBTS:
        doubted = winners.filter(pl.col("doubts").list.contains(doubt))
        troubles[f"the winner is {doubt.format(loss=loss_titles(doubted))}"] = doubted.height
    for trouble, n_troubled in troubles.items():
        if n_troubled:
            yield Line(f"Warning: in {plural(n_troubled, 'segment')} {trouble}.", "yellow")


def _standing(overall: pl.DataFrame, table: pl.DataFrame) -> Iterator[Passage]:
    is_backtest = table["is_backtest"].any()
    shown = overall.head(_MODELS_SHOWN)
    basis = f" by {loss_titles(table)} on unseen rows" if shown["loss_ratio"].count() else ""
    part = f", first {shown.height} of {overall.height:,}" if overall.height > shown.height else ""
    yield Line()
    yield Line(f"Overall standing{basis}{part}:")
    columns = {
        "model": shown["model_id"].to_list(),
        "loss_ratio": [figure(value) for value in shown["loss_ratio"]],
        "skill": [percent(value) for value in shown["skill"]],
        **{name: list(map(spell, shown[name])) for name, spell in FORECAST_FIGURES.items() if is_backtest},
        "selected in": [f"{chosen:,} of {ranked:,}" for chosen, ranked in shown["n_selected", "n_segments"].rows()],
        "mean_rank": [NOTHING if rank is None else f"{rank:.2f}" for rank in shown["mean_rank"]],
    }
    yield _sheet(columns, ("mean_rank", "rmsse"))
    if basis:
        yield Line("loss_ratio: its loss over each segment's least, as a geometric mean.", "dim")


def _final_tests(winners: pl.DataFrame) -> Iterator[Passage]:
    tested = winners.drop_nulls("n_final")
    if tested.is_empty():
        return
    shown = tested.head(_MODELS_SHOWN)
    part = f", first {shown.height} of {tested.height:,}" if tested.height > shown.height else ""
    yield Line()
    yield Line(f"Final test by {loss_titles(tested)}, on rows that took no part in the choice{part}:")
    columns = {
        "segment": shown["segment"].to_list(),
        "winner": shown["model_id"].to_list(),
        "rows": [count(value) for value in shown["n_final"]],
        "mean loss": [figure(value, is_loss=True) for value in shown["final_loss"]],
        share_title(shown): [figure(value) for value in shown["final_d2"] if not shown["is_backtest"].all()],
        "skill": [percent(value) for value in shown["final_skill"]],
    }
    yield _sheet(columns)


def _sheet(columns: Columns, spare: Sequence[str] = ()) -> Sheet:
    filled = {title: cells for title, cells in columns.items() if set(cells) - {NOTHING, ""}}
    return Sheet(filled, filled.keys() - _TEXTS, spare)

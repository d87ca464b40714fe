"""The functions that users call to rank."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Literal

from modelrank.core.errors import ConfigError
from modelrank.core.settings import Settings, settings_from
from modelrank.core.workers import Workers
from modelrank.read.incumbents import read_incumbents
from modelrank.selection import Selection
from modelrank.steps.rank import Sources, rank_residuals, rank_summary_table


def rank(
    residuals: object,
    models: object = None,
    *,
    actuals: object = None,
    by: str | Sequence[str] = (),
    rank_by: str | None = None,
    columns: Mapping[str, str | Sequence[str] | None] | None = None,
    on_violation: Literal["fail", "exclude"] = "fail",
    accept: str | Sequence[str] = (),
    out_of_sample: bool = False,
    family: str | None = None,
    loss: str | None = None,
    quantiles: Sequence[float] = (),
    season: int = 1,
    choose: str | None = None,
    incumbent: str | None = None,
    size_by: str | None = None,
    baseline: str | None = None,
    require: str | Sequence[str] = (),
    pin: str | Mapping[str, str] | None = None,
    diagnose: bool = False,
    slices: str | Sequence[str] = (),
    incumbents: object = None,
    executor: Executor | None = None,
) -> Selection:
    """Check that the candidates share their rows, response and weights, rank them, and choose. Writes nothing.

    `residuals` has one row per candidate and observation, and `models` one per candidate. Each is a path,
    folder, glob, URL, frame, or a list of those. docs/api.md describes every argument.
    """
    if executor is not None and not isinstance(executor, Executor):
        raise ConfigError("executor must be a concurrent.futures.Executor. For Dask: client.get_executor().")
    settings = settings_from(
        by=by, rank_by=rank_by, columns=columns, on_violation=on_violation, out_of_sample=out_of_sample,
        family=family, loss=loss, choose=choose, incumbent=incumbent, size_by=size_by, baseline=baseline,
        accept=accept, require=require, pin=pin, diagnose=diagnose, slices=slices, quantiles=quantiles, season=season,
    )  # fmt: skip
    held = incumbents_from(incumbents, settings)
    diagnoses = settings.diagnoses(by_default=False)
    sources = Sources(residuals, models, actuals)
    selection, _ = rank_residuals(
        sources, settings, Workers(executor), held, with_fingerprints=True, diagnoses=diagnoses
    )
    return selection


def rank_summaries(
    summaries: object,
    *,
    by: str | Sequence[str] = (),
    rank_by: str | None = None,
    columns: Mapping[str, str | Sequence[str] | None] | None = None,
    family: str | None = None,
    require: str | Sequence[str] = (),
    pin: str | Mapping[str, str] | None = None,
) -> Selection:
    """Rank from one row for each model: `n`, its size, and `rss` with `tss`, or `r2`, or `log_lik`."""
    settings = settings_from(by=by, rank_by=rank_by, columns=columns, family=family, require=require, pin=pin)
    return rank_summary_table(summaries, settings)


def incumbents_from(source: object, settings: Settings) -> Mapping[str, str]:
    """The earlier choices in an output folder, or in a table."""
    if source is None:
        return {}
    if settings.incumbent is not None:
        raise ConfigError("incumbent and incumbents both say what is in production. Give one of them.")
    if not (settings.needs_incumbents or settings.diagnoses(by_default=False)):
        raise ConfigError(
            f"incumbents has no effect under choose = {settings.choose}. To keep them until another model is clearly "
            "better, set choose to incumbent."
        )
    from modelrank.store.incumbents import latest_choices

    choices = latest_choices(source)
    return read_incumbents(source) if choices is None else choices

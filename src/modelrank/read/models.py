"""Reads the two small tables, of models and of summaries. Each has one row per candidate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from modelrank.core import limits
from modelrank.core.advice import amended
from modelrank.core.errors import InputError
from modelrank.core.labels import OWN, model_ids, segment_fields, segment_label
from modelrank.core.roles import LABEL_ROLES, MODEL_ROLES, STATED_CRITERIA, SUMMARY_ROLES
from modelrank.core.settings import Settings
from modelrank.read.columns.headers import Found, Headers
from modelrank.read.columns.needs import MODEL_NEEDS, Needs, check_columns, refuse_unfound
from modelrank.read.columns.summaries import cure_for, r2_beside_a_likelihood, stated_criterion, summary_roles
from modelrank.read.formats.table import ALL_ROWS, Handles, Table
from modelrank.read.formats.text import TextTable
from modelrank.read.ids.convert import as_fact, as_number, as_text, precision_of, refuse_long_ids, shared_key_type
from modelrank.read.ids.labels import label_spellings, label_texts, with_spellings
from modelrank.read.inputs import Input
from modelrank.read.loading import load_columns
from modelrank.read.own_columns import own_headers, storable
from modelrank.read.stated_criteria import implied_likelihoods


@dataclass(frozen=True)
class Listing:
    """A table of models or of summaries."""

    rows: pl.DataFrame
    """`model_id`, the segment fields that the table has, and what it declares, all as text. Sums are numbers.

    The user's own columns keep their types.
    """
    label_texts: pl.DataFrame
    segment_types: Mapping[str, pl.DataType]


def read_models(source: Input, settings: Settings) -> Listing:
    return _as_one([_models_in(table, settings) for table in source.tables(settings)], source.name)


def read_summaries(source: Input, settings: Settings) -> Listing:
    """Its rows also have `segment`, and the `precision` of their `tss`."""
    listing = _as_one([_summaries_in(table, settings) for table in _summary_tables(source, settings)], source.name)
    rows = listing.rows
    refuse_unfound({role: names for role, names in settings.columns.items() if role in MODEL_ROLES}, rows.columns)
    by = segment_fields(settings.by)
    rows = with_spellings(rows, label_spellings(listing.label_texts, rows, by))
    return replace(listing, rows=rows.with_columns(segment_label(by)))


def in_segments(models: pl.DataFrame, segments: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    """The models table with a row for each segment that each of its rows applies to."""
    fields = segment_fields(by)
    shared = {field: name for field, name in fields.items() if field in models.columns}
    if len(shared) == len(fields):
        return models.with_columns(segment_label(fields))
    models = models.with_columns(scope=segment_label(shared))
    segments = segments.with_columns(scope=segment_label(shared))
    n_segments = models.join(segments.group_by("scope").len(), on="scope")["len"]
    limits.CANDIDATES.enforce(int(n_segments.cast(pl.Int64).sum()))
    if "log_lik" in models.columns and models["log_lik"].count() and (n_segments > 1).any():
        raise InputError("The models table gives one log_lik for several segments. Add the by columns to it.")
    joined = models.join(segments.drop(*shared), on="scope", how="left", maintain_order="left")
    return joined.with_columns(pl.col("segment").fill_null(pl.col("scope"))).drop("scope")


def _as_one(listings: Sequence[Listing], name: str) -> Listing:
    if len({tuple(listing.segment_types) for listing in listings}) > 1:
        raise InputError(f"The files of the {name} differ in their segment columns.")
    return Listing(
        pl.concat([listing.rows for listing in listings], how="diagonal_relaxed"),
        pl.concat([listing.label_texts for listing in listings]),
        {field: shared_key_type(each.segment_types[field] for each in listings) for field in listings[0].segment_types},
    )


def _models_in(table: Table, settings: Settings) -> Listing:
    headers = table.all_headers()
    by = _segment_columns(headers, settings)
    mapped = {**settings.columns, "by": tuple(by.values())}
    # The models table may spell out an id that the residuals keep in other columns.
    if not all(map(headers.named, mapped.get("model_id", ()))):
        del mapped["model_id"]
    found = headers.assign(("model_id", *MODEL_ROLES), mapped)
    cells = _cells(table, found, MODEL_NEEDS)
    return _listing(table, found, by, cells, _ids(found, cells), {})


def _summaries_in(table: Table, settings: Settings) -> Listing:
    headers = table.all_headers()
    headers.require(settings.by, "by")
    for role in ("model_id", *SUMMARY_ROLES, *STATED_CRITERIA):
        headers.require(settings.columns.get(role, ()), role)
    by = _segment_columns(headers, settings)
    mapped = {**settings.columns, "by": tuple(by.values())}
    found = summary_roles(headers, mapped, table.index_columns)
    cure = cure_for(headers, found, settings)
    if cure.reasons:
        raise cure.as_error(f"{table.name} cannot be ranked as it stands.")
    cells = _cells(table, found, Needs({}))
    n_rows = len(next(iter(cells.values())))

    def numbers(*roles: str) -> dict[str, pl.Series]:
        named = {role: found[role][0] for role in roles if role in found}
        read = {role: as_number(cells[name], table.name, name) for role, name in named.items()}
        return {role: read.get(role, pl.repeat(None, n_rows, dtype=pl.Float64, eager=True)) for role in roles}

    figures = numbers(*SUMMARY_ROLES)
    beside = r2_beside_a_likelihood(headers, found, mapped)
    for role in ("stated_r2", "stated_df", "residual_df"):
        text = (
            as_text(table.in_its_type(cells[beside[role]])) if role in beside else pl.repeat(None, n_rows, eager=True)
        )
        figures[role] = text.cast(pl.Float64, strict=False)
    if stated_criterion(found):
        stated = pl.DataFrame(numbers("n", "log_lik", "n_parameters", *STATED_CRITERIA)).fill_nan(None)
        figures |= {each.name: as_fact(each) for each in implied_likelihoods(stated, found, settings, table.name)}
    ids = _ids(found, cells) if "model_id" in found else pl.int_range(1, n_rows + 1, eager=True).cast(pl.String)
    listing = _listing(table, found, by, cells, ids, figures)
    tss_type = cells[found["tss"][0]].dtype if "tss" in found else pl.Float64()
    return replace(listing, rows=listing.rows.with_columns(precision=precision_of(tss_type)))


def _summary_tables(source: Input, settings: Settings) -> list[Table]:
    """A text file's header is its first line that names an id. Only where none does, other headers show it."""
    tables = list(source.tables(settings))
    unnamed = [table for table in tables if isinstance(table, TextTable) and not table.all_headers().named("model_id")]
    if not unnamed or settings.columns.get("model_id"):
        return tables
    signs = ["model", "models", "Modnames", "r2", "rss", "log_lik", *STATED_CRITERIA]
    return list(source.tables(amended(settings, {"model_id": signs})))


def _segment_columns(headers: Headers, settings: Settings) -> dict[str, str]:
    named = {field: headers.named(name) for field, name in segment_fields(settings.by).items()}
    return {field: column for field, column in named.items() if column}


def _ids(found: Found, cells: Mapping[str, pl.Series]) -> pl.Series:
    return model_ids(pl.DataFrame({str(place): as_text(cells[name]) for place, name in enumerate(found["model_id"])}))


def _listing(
    table: Table,
    found: Found,
    by: Mapping[str, str],
    cells: Mapping[str, pl.Series],
    ids: pl.Series,
    figures: Mapping[str, pl.Series],
) -> Listing:
    fields = {"model_id": ids} | {field: as_text(cells[name]) for field, name in by.items()}
    fields |= {role: as_fact(cells[names[0]]) for role, names in found.items() if role in MODEL_ROLES}
    fields |= figures
    own = [name for name in own_headers(table, found) if not _is_padding(table, name, cells[name])]
    fields |= {OWN + name: storable(table.in_its_type(cells[name])) for name in own}
    rows = pl.DataFrame(fields)
    table_names = pl.repeat(table.name, rows.height, eager=True)
    texts = [label_texts("model_id", table_names, rows["model_id"], pl.String())]
    for field, name in by.items():
        texts.append(label_texts(field, table_names, rows[field], cells[name].dtype if name in table.headers else None))
    return Listing(rows, pl.concat(texts), {field: cells[name].dtype for field, name in by.items()})


def _is_padding(table: Table, header: str, cells: pl.Series) -> bool:
    """A spreadsheet's trailing separator makes a column with neither a header nor values."""
    return header == f"column{table.headers.index(header) + 1}" and not cells.count()


def _cells(table: Table, found: Found, needs: Needs) -> dict[str, pl.Series]:
    roles = {name: role for role, names in found.items() for name in names}
    roles |= dict.fromkeys(own_headers(table, found), "own")
    dtypes, pieces = load_columns(table, roles)
    check_columns(needs, found, dtypes, table.all_headers(), table.name)
    if not pieces:
        raise InputError(f"There are no rows in {table.name}.")
    limits.CANDIDATES.enforce(sum(piece.n_rows for piece in pieces), table.name)
    with Handles() as handles:
        decoded = [piece.read(roles, handles) for piece in pieces]
    cells = {name: pl.concat([columns[name].at(ALL_ROWS) for columns in decoded]) for name in roles}
    for name, role in roles.items():
        if role in LABEL_ROLES:
            refuse_long_ids(cells[name], table.name, name)
    return cells

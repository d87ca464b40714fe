"""Pandera schemas of Polars frames, for the steps before and after this one."""

from collections.abc import Sequence
from typing import Any, ClassVar

import polars as pl

from modelrank.core import tables
from modelrank.core.errors import ConfigError, ContractError, InputError
from modelrank.core.roles import folded, usual_names
from modelrank.core.settings import Settings, settings_from
from modelrank.core.validation import named_check, pa
from modelrank.core.workers import Workers
from modelrank.steps.rank import Sources, rank_residuals

# isort: split
# Only after core.validation, which loads Pandera and leaves the environment as it was.
from pandera.config import ValidationDepth, config_context

__all__ = ["Residuals", "SelectionTable"]

_UNREADABLE = "unreadable"
# The contract's other rules depend on the models table, the criterion or the policy, which a schema does not see.
_RULES = (
    _UNREADABLE,
    "invalid_value",
    "duplicate_rows",
    "missing_rows",
    "extra_rows",
    "response_differs",
    "weights_differ",
    "exposure_differs",
    "residual_mismatch",
    "wrong_scale",
)
_NO_VIOLATION = pa.DataFrameSchema(
    checks=[named_check(rule, pl.col("rule") != rule) for rule in _RULES], name="Residuals"
)


class _ThoroughSchema(pa.DataFrameSchema):
    """Checks the values of a lazy frame too, and whatever Pandera's environment variables say."""

    @classmethod
    def get_backend(cls, *arguments: Any, **options: Any) -> Any:
        """Pandera looks backends up by the schema's exact class."""
        return pa.DataFrameSchema.get_backend(*arguments, **options)

    def validate(
        self,
        check_obj: Any,
        head: int | None = None,
        tail: int | None = None,
        sample: int | None = None,
        random_state: int | None = None,
        lazy: bool = False,
        inplace: bool = False,
    ) -> Any:
        with config_context(validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA):
            frame = super().validate(check_obj, head, tail, sample, random_state, lazy, inplace)
            self._check_whole(frame, lazy)
        return frame

    def _check_whole(self, frame: pl.DataFrame | pl.LazyFrame, lazy: bool) -> None:
        """For what a sample of the rows cannot show."""


class _ContractSchema(_ThoroughSchema):
    settings: Settings

    def _check_whole(self, frame: pl.DataFrame | pl.LazyFrame, lazy: bool) -> None:
        _NO_VIOLATION.validate(_violations(frame, self.settings), lazy=lazy)


class Residuals(pa.DataFrameModel):
    """A residual table that `rank` takes. Validating it costs as much as ranking it.

    Each check has the name of the rule that it enforces, and its failure cases are `rank`'s violations of that rule.
    """

    _settings: ClassVar[Settings] = Settings()

    @classmethod
    def keyed(
        cls, *, by: str | Sequence[str] = (), row_id: str | Sequence[str] | None = None, **settings: Any
    ) -> type["Residuals"]:
        """The schema of a table with segments, with other columns as its row id, or with other settings of `rank`."""
        if row_id is not None:
            settings["columns"] = {**(settings.get("columns") or {}), "row_id": row_id}
        return type(cls.__name__, (cls,), {"_settings": settings_from(by=by, **settings)})

    @classmethod
    def build_schema_(cls, **options: Any) -> pa.DataFrameSchema:
        schema = _ContractSchema()
        vars(schema).update(vars(super().build_schema_(**options)), settings=cls._settings)
        return schema


class SelectionTable(tables.SelectionTable):
    """The selection table, by segment and rank."""

    @classmethod
    def build_schema_(cls, **options: Any) -> pa.DataFrameSchema:
        schema = _ThoroughSchema()
        vars(schema).update(vars(super().build_schema_(**options)))
        return schema


def _violations(frame: pl.DataFrame | pl.LazyFrame, settings: Settings) -> pl.DataFrame:
    """What `rank` finds wrong with the frame."""
    try:
        selection, _ = rank_residuals(Sources(frame), _with_roles_by_name(settings, frame), Workers())
    except ContractError as refusal:
        return refusal.violations
    except (ConfigError, InputError) as error:
        return pl.DataFrame({"rule": _UNREADABLE, "message": str(error)})
    return selection.violations


def _with_roles_by_name(settings: Settings, frame: pl.DataFrame | pl.LazyFrame) -> Settings:
    """`rank` asks what an `exposure`, `cluster` or `weight` is. Here a column has the role of its name, or none."""
    taken = {folded(name) for names in (settings.by, *settings.columns.values()) for name in names}
    free = [name for name in frame.collect_schema() if folded(name) not in taken]
    by_name = {
        role: tuple(name for name in free if folded(name) in {folded(role), *usual_names(role)})[:1]
        for role in ("sample_weight", "exposure", "cluster")
    }
    return settings.model_copy(update={"columns": by_name | settings.columns})

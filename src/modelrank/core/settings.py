"""What to rank and how: the one form of the arguments, the options and the config file."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator, model_validator
from pydantic_core import ErrorDetails

from modelrank.core.errors import ConfigError
from modelrank.core.roles import COMPOSITE_ROLES, LEVEL_DECIMALS, ROLES, TIME_ROLES, folded
from modelrank.stats.families import read_family, read_loss
from modelrank.stats.figures import CRITERIA
from modelrank.stats.policies import POLICIES
from modelrank.stats.signs import SIGNS

_PLAINER = {"extra_forbidden": "unknown key", "model_type": "must be a section in [brackets], with keys below it"}


def as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    by: tuple[str, ...] = ()
    rank_by: str | None = None
    on_violation: Literal["fail", "exclude"] = "fail"
    accept: tuple[str, ...] = ()
    out_of_sample: bool = False
    family: str | None = None
    loss: str | None = None
    quantiles: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = ()
    season: Annotated[int, Field(ge=1)] = 1
    choose: str = "best"
    incumbent: str | None = None
    size_by: str | None = None
    baseline: str | None = None
    require: tuple[str, ...] = ()
    pin: str | dict[str, str] | None = None
    diagnose: bool | None = None
    slices: tuple[str, ...] = ()
    columns: dict[str, tuple[str, ...]] = {}
    """The user's names for each mapped role. No names means that the role is switched off."""

    @property
    def in_sample(self) -> bool:
        """Whether training rows may decide. Without `rank_by`, each segment's candidates have the last word."""
        if self.rank_by:
            return CRITERIA[self.rank_by].in_sample
        return not (self.out_of_sample or self.is_backtest or self.judges_a_quantile or self.loss == "wis")

    @property
    def is_backtest(self) -> bool:
        return bool(self.columns.get("origin"))

    @property
    def judges_a_quantile(self) -> bool:
        return self.loss is not None and read_loss(self.loss).name == "quantile"

    @property
    def needs_incumbents(self) -> bool:
        """Whether the policy reads earlier choices. It needs none where the incumbent is named."""
        return "is_incumbent" in POLICIES[self.choose].reads and self.incumbent is None

    def for_quantile_forecasts(self) -> Self:
        """Once the input is known to have levels."""
        if self.loss not in (None, "wis"):
            raise ConfigError(
                f"The table holds quantile forecasts, whose loss is wis and not {self.loss}. Leave loss out, "
                "or switch the role quantile off if that column means something else."
            )
        if self.rank_by and self.in_sample:
            raise ConfigError(f"{self.rank_by} cannot judge quantile forecasts. Leave rank_by out.")
        return self.model_copy(update={"loss": "wis"})

    @property
    def series_by(self) -> tuple[str, ...]:
        """The `by` columns that actuals have. A choice may be made for each horizon, but an actual has none."""
        horizon = [folded(name) for name in self.columns.get("horizon", ())]
        return tuple(name for name in self.by if folded(name) not in horizon)

    def diagnoses(self, *, by_default: bool) -> bool:
        return bool(self.slices) or (by_default if self.diagnose is None else self.diagnose)

    @model_validator(mode="before")
    @classmethod
    def _with_the_default_policy(cls, given: dict[str, object]) -> dict[str, object]:
        default = "best" if given.get("incumbent") is None else "incumbent"
        return given | {"choose": default} if given.get("choose") is None else given

    @field_validator("rank_by", "on_violation", "choose", mode="before")
    @classmethod
    def _in_any_case(cls, choice: object) -> object:
        return choice.strip().lower() if isinstance(choice, str) else choice

    @field_validator("family", "loss")
    @classmethod
    def _in_our_spelling(cls, text: str | None, field: ValidationInfo) -> str | None:
        return text if text is None else str((read_family if field.field_name == "family" else read_loss)(text))

    @field_validator("by", "accept", "require", "slices", mode="before")
    @classmethod
    def _one_or_several(cls, texts: object) -> object:
        return () if texts is None else as_list(texts)

    @field_validator("quantiles", mode="before")
    @classmethod
    def _one_or_several_levels(cls, levels: object) -> object:
        return () if levels is None else [levels] if isinstance(levels, float) else levels

    @field_validator("quantiles")
    @classmethod
    def _in_order(cls, levels: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(sorted({round(level, LEVEL_DECIMALS) for level in levels}))

    @field_validator("columns", mode="before")
    @classmethod
    def _one_or_several_names(cls, columns: object) -> object:
        if not isinstance(columns, dict):
            return {} if columns is None else columns
        if len({str(role).lower() for role in columns}) < len(columns):
            raise ValueError("a role is mapped twice")
        return {str(role).lower(): () if _is_off(names) else as_list(names) for role, names in columns.items()}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.rank_by is not None and self.rank_by not in CRITERIA:
            raise ValueError(f"rank_by is {self.rank_by!r}; choose from {', '.join(CRITERIA)}")
        if self.choose not in POLICIES:
            raise ValueError(f"choose is {self.choose!r}; choose from {', '.join(POLICIES)}")
        if self.size_by is not None and "size" not in POLICIES[self.choose].reads:
            raise ValueError(f"size_by has no effect under choose = {self.choose}; choose simplest")
        if self.out_of_sample and self.in_sample:
            raise ValueError(
                f"{self.rank_by} needs training rows, and out_of_sample has none; rank by holdout_deviance"
            )
        if self.judges_a_quantile and self.rank_by not in (None, "holdout_deviance"):
            raise ValueError(f"{self.rank_by} would not judge the loss {self.loss}; leave rank_by out")
        if self.quantiles and not self.columns.get("candidates"):
            raise ValueError("quantiles reads a wide table, so map candidates. A long table has the role quantile")
        for rule in self.accept:
            if rule not in SIGNS:
                raise ValueError(f"accept names {rule!r}, but only signs can be accepted: those of {', '.join(SIGNS)}")
        if len({folded(name) for name in self.by}) < len(self.by):
            raise ValueError("by names a column twice")
        if len({folded(name) for name in self.slices}) < len(self.slices):
            raise ValueError("slices names a column twice")
        for role, names in self.columns.items():
            if role not in ROLES:
                raise ValueError(f"columns has the unknown role {role!r}; choose from {', '.join(ROLES)}")
            if len(names) > 1 and role not in COMPOSITE_ROLES:
                raise ValueError(f"columns maps {role} to {len(names)} columns, but it takes one")
            if len(set(names)) < len(names):
                raise ValueError(f"columns names the same column twice for {role}")
        values = [name for role in ("y", "fitted", "residual", "candidates") for name in self.columns.get(role, ())]
        if len(set(values)) < len(values):
            raise ValueError("columns gives one column two of the roles y, fitted, residual and candidates")
        times = [folded(name) for role in TIME_ROLES for name in self.columns.get(role, ())]
        if len(set(times)) < len(times):
            raise ValueError("columns gives one column two of the roles origin, date and horizon")
        if self.columns.get("candidates"):
            for role in ("model_id", "fitted", "residual", "leverage"):
                if self.columns.get(role):
                    raise ValueError(f"a wide table (candidates) has no single {role} column; remove that mapping")
        return self


def _is_off(names: object) -> bool:
    return names is None or (isinstance(names, str) and not names)


@contextmanager
def plain_errors(prefix: str = "", section: str = "") -> Iterator[None]:
    """Turn Pydantic's report into a ConfigError with a line for each fault."""
    try:
        yield
    except ValidationError as error:
        raise ConfigError("\n".join(prefix + _in_words(fault, section) for fault in error.errors())) from None


def _in_words(fault: ErrorDetails, section: str) -> str:
    problem = _PLAINER.get(fault["type"], fault["msg"]).removeprefix("Value error, ")
    if not fault["loc"]:
        return problem
    place = ".".join(map(str, fault["loc"]))
    return f"{place}: {problem}" if fault["loc"][0] == "columns" else f"{section}{place}: {problem}"


def settings_from(**arguments: object) -> Settings:
    with plain_errors():
        return Settings.model_validate(arguments)

"""The errors that users see, each with the exit code of the command line."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl


class ModelrankError(Exception):
    """Base of every error that modelrank raises on purpose."""

    exit_code = 1


class ConfigError(ModelrankError):
    """An argument, option or config file is wrong."""

    exit_code = 2


class ContractError(ModelrankError):
    """The candidates cannot be compared. `violations` has a row for each candidate and broken rule."""

    exit_code = 3

    def __init__(self, message: str, violations: "pl.DataFrame") -> None:
        super().__init__(message)
        self.violations = violations

    def __reduce__(self) -> tuple[type["ContractError"], tuple[str, "pl.DataFrame"]]:
        return type(self), (str(self), self.violations)


class InputError(ModelrankError):
    """An input is missing, unreadable, ambiguous or too large."""

    exit_code = 4


class PublishError(ModelrankError):
    """The output folder could not be written, or holds something that is in the way."""

    exit_code = 5

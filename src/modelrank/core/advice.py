"""An error that knows the settings that would cure it. Each front end spells them in its own way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from modelrank.core.errors import InputError
from modelrank.core.settings import Settings

_OF_SUMMARIES = ("by", "rank_by", "columns", "family", "require", "pin")


@dataclass(frozen=True)
class Advice:
    settings: Settings
    is_for_summaries: bool = False

    def arguments(self) -> dict[str, object]:
        """The settings that differ from their defaults, as one would type them."""
        given = self.settings.model_dump(
            exclude_defaults=True, exclude=set() if self.settings.diagnose else {"diagnose"}
        )
        if "columns" in given:
            given["columns"] = {role: _as_typed(names) for role, names in given.pop("columns").items()}
        taken = [name for name in given if name in _OF_SUMMARIES or not self.is_for_summaries]
        return {name: _as_typed(given[name]) for name in taken}

    def in_python(self) -> str:
        arguments = ["...", *(f"{name}={value!r}" for name, value in self.arguments().items())]
        return f"modelrank.{'rank_summaries' if self.is_for_summaries else 'rank'}({', '.join(arguments)})"


class AdvisedError(InputError):
    """`problem` ends in the words that lead up to the advice."""

    def __init__(self, problem: str, advice: Advice) -> None:
        super().__init__(problem, advice)
        self.problem = problem
        self.advice = advice

    def __str__(self) -> str:
        return f"{self.problem}\n  {self.advice.in_python()}"


def amended(settings: Settings, columns: Mapping[str, Sequence[str]], **changes: object) -> Settings:
    mapped = settings.columns | {role: tuple(names) for role, names in columns.items()}
    return settings.model_copy(update={**changes, "columns": mapped})


def _as_typed(value: object) -> object:
    """No names are empty text, and one name needs no list."""
    if not isinstance(value, tuple):
        return value
    return list(value) if len(value) > 1 else "".join(value)

"""Spells an error's advice as a command, or as lines of a job's config file."""

import json
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from modelrank.core.advice import Advice, AdvisedError
from modelrank.core.errors import InputError
from modelrank.core.settings import as_list


@contextmanager
def advising(spell: Callable[[Advice], str]) -> Iterator[None]:
    try:
        yield
    except AdvisedError as error:
        raise InputError(f"{error.problem}\n  {spell(error.advice)}") from None


def as_command(advice: Advice, tables: Sequence[str], others: Mapping[str, object]) -> str:
    """`others` are the options that are no settings, such as `models`."""
    words = ["modelrank", "rank", *(f"./{table}" if table.startswith("-") else table for table in tables)]
    options = {**others, **advice.arguments()}
    if advice.is_for_summaries:
        words.append("--summaries")
        options.pop("models", None)
    for name, value in options.items():
        option = "--column" if name == "columns" else f"--{name.replace('_', '-')}"
        if value is True:
            words.append(option)
        elif value:
            words += [word for each in _values(value) for word in (option, each)]
    return shlex.join(words)


def as_config(advice: Advice) -> str:
    """A job takes no summary table, so that gets a command."""
    if advice.is_for_summaries:
        return as_command(advice, ["FILE"], {})
    settings = advice.arguments()
    columns = settings.pop("columns", {})
    assert isinstance(columns, dict)
    lines = ["[selection]", *_assignments(settings), "[columns]", *_assignments(columns)]
    return "\n  ".join(lines)


def _values(value: object) -> list[str]:
    """An option is repeated for each: `{"row_id": ["a", "b"]}` gives `row_id=a` and `row_id=b`."""
    if isinstance(value, dict):
        return [f"{key}={each}" for key, inner in value.items() for each in _values(inner)]
    several = as_list(value)
    return [str(each) for each in several] if isinstance(several, list) else [str(value)]


def _assignments(values: Mapping[str, object]) -> list[str]:
    return [f"{name} = {_in_toml(value)}" for name, value in values.items()]


def _in_toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_in_toml(key)} = {_in_toml(each)}" for key, each in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)

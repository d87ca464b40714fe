"""Fills in the paths of a config file: environment variables, and the run's date and id."""

import logging
import os
import re
from datetime import date, datetime
from functools import partial
from pathlib import Path

from modelrank.core.errors import ConfigError
from modelrank.job.config import Config
from modelrank.store.request import PublishRequest, publish_request

log = logging.getLogger(__name__)

_PLACEHOLDER = re.compile(
    r"""
    \{\{ | \}\}                                                     # a brace that is part of a name
    | \$\{ (?P<variable>[^{}]*) \}                                  # ${LAKE}
    | \{ (?P<name>\s*[A-Za-z_][\w-]*\s*) (?::(?P<form>[^{}]*))? \}  # {run_id}, {as_of:%Y}
    """,
    re.VERBOSE,
)
_BARE_VARIABLE = re.compile(r"(?:^|/)\$([A-Z_][A-Z\d_]*)(?:/|$)")
_URL_OR_HOME = re.compile(r"\w{2,}:/|~/")
_TWO_DAYS_OF_ONE_WEEK = (datetime(2026, 1, 13), datetime(2026, 1, 14, 13, 1, 1, 1))


def job_request(
    config: Config, run_id: str | None, as_of: datetime | date | str | None, replace: bool
) -> PublishRequest:
    """Where and as what the job publishes. A job sees only the runs in its own output folder."""
    if _follows_the_date(config.output) and run_id is not None and as_of is None:
        raise ConfigError(
            f"The output folder {config.output!r} depends on as_of, so a later retry of run {run_id} would publish it "
            "again in another folder. Give --as-of with --run-id, or take {as_of} out of the output folder."
        )
    request = publish_request(partial(_filled_in, config.output, config.folder), run_id, as_of, replace)
    if config.settings.needs_incumbents:
        _check_that_incumbents_are_found(config, request)
    return request


def input_paths(config: Config, request: PublishRequest) -> dict[str, list[str]]:
    """Those of each input. A retry or a correction reads the day that its run first read, and not today."""
    as_of = request.as_of
    is_dated = any(_follows_the_date(path) for paths in config.inputs.values() for path in paths)
    if is_dated and not request.is_as_of_given:
        as_of = request.history().stored_as_of(request.run_id) or as_of
    return {
        name: [_filled_in(path, config.folder, request.run_id, as_of) for path in paths]
        for name, paths in config.inputs.items()
    }


def _check_that_incumbents_are_found(config: Config, request: PublishRequest) -> None:
    """A folder for each month or year holds a history of its own. One for each run or day holds none."""
    first_day, next_day = _TWO_DAYS_OF_ONE_WEEK
    first_folder = _filled_in(config.output, config.folder, "first", first_day)
    next_folder = _filled_in(config.output, config.folder, "next", next_day)
    if first_folder != next_folder:
        raise ConfigError(
            f"choose = {config.settings.choose!r} looks for the run before in the output folder, but {config.output!r} "
            "is another folder for each day or run. Take {as_of} and {run_id} out of it: runs/ keeps runs apart."
        )
    if _follows_the_date(config.output) and not request.history().runs:
        log.warning("%s has no run yet, so there are no incumbents. Other dates' folders are not read.", request.place)


def _follows_the_date(path: str) -> bool:
    return any(placeholder["name"] == "as_of" for placeholder in _PLACEHOLDER.finditer(path))


def _filled_in(path: str, config_folder: Path, run_id: str, as_of: datetime) -> str:
    """What is filled in is not searched again. A relative path starts at the config's folder."""
    if bare := _BARE_VARIABLE.search(path):
        raise ConfigError(f"The path {path!r} has ${bare[1]}. An environment variable is written ${{{bare[1]}}}.")
    location = _PLACEHOLDER.sub(lambda placeholder: _value_of(placeholder, run_id, as_of), path)
    if _URL_OR_HOME.match(location):
        return location
    return str(config_folder / location)


def _value_of(placeholder: re.Match[str], run_id: str, as_of: datetime) -> str:
    path = placeholder.string
    written = placeholder[0]
    variable = placeholder["variable"]
    if written in ("{{", "}}"):
        return written[0]
    if written == "{run_id}":
        return run_id
    if placeholder["name"] == "as_of":
        return as_of.strftime(placeholder["form"] or "%Y-%m-%d")
    if variable is None:
        raise ConfigError(
            f"The path {path!r} has the unknown place {written}. Use {{as_of:%Y-%m-%d}}, {{run_id}} or ${{NAME}}, "
            "or double a brace that is part of a name."
        )
    if not os.environ.get(variable):
        raise ConfigError(f"The path {path!r} needs the environment variable {variable}, which is not set.")
    return os.environ[variable]

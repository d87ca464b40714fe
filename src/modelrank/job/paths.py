"""Fills in the paths of a config file: environment variables, and the run's date and id."""

import os
import re
from datetime import datetime
from pathlib import Path

from modelrank.core.errors import ConfigError

_PLACE = re.compile(r"\{\{|\}\}|\$\{(?P<variable>[^{}]*)\}|\{(?P<name>\s*[A-Za-z_][\w-]*\s*)(?::(?P<form>[^{}]*))?\}")


def filled_in(path: str, config_folder: Path, run_id: str, as_of: datetime) -> str:
    """What is filled in is not searched again. A relative path starts at the config's folder."""

    def value(place: re.Match[str]) -> str:
        if place["variable"] is not None:
            if not (text := os.environ.get(place["variable"])):
                raise ConfigError(
                    f"The path {path!r} needs the environment variable {place['variable']}, which is not set."
                )
            return text
        if place["name"] == "as_of":
            return as_of.strftime(place["form"] or "%Y-%m-%d")
        if place[0] == "{run_id}":
            return run_id
        if place["name"]:
            raise ConfigError(
                f"The path {path!r} has the unknown place {place[0]}. Use {{as_of:%Y-%m-%d}}, {{run_id}} or ${{NAME}}, "
                "or double a brace that is part of a name."
            )
        return place[0][0]

    if bare := re.search(r"(?:^|/)\$([A-Z_][A-Z\d_]*)(?:/|$)", path):
        raise ConfigError(f"The path {path!r} has ${bare[1]}. An environment variable is written ${{{bare[1]}}}.")
    location = _PLACE.sub(value, path)
    return location if re.match(r"\w{2,}:/|~/", location) else str(config_folder / location)


def follows_the_date(path: str) -> bool:
    return any(place["name"] == "as_of" for place in _PLACE.finditer(path))

"""Reads a job's TOML file."""

import os
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from modelrank.core.errors import ConfigError
from modelrank.core.locations import plain_location
from modelrank.core.settings import Settings, as_list, plain_errors

_Text = Annotated[str, Field(min_length=1)]
_Paths = Annotated[list[_Text], BeforeValidator(as_list), Field(min_length=1)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Input(_Section):
    residuals: _Paths
    models: _Text | None = None
    actuals: _Paths | None = None
    predictions: _Paths | None = None


class _Output(_Section):
    dir: _Text


class _File(_Section):
    input: _Input
    columns: dict[str, Any] = {}
    selection: dict[str, Any] = {}
    output: _Output


@dataclass(frozen=True)
class Config:
    """Its paths are as written, with their placeholders not yet filled in."""

    folder: Path
    inputs: dict[str, list[str]]
    """The paths of each input that it names."""
    settings: Settings
    output: str


def read_config(config_path: str | os.PathLike[str]) -> Config:
    path = Path(plain_location(config_path, schemes=()))
    content = _read_toml(path, shown_as=os.fsdecode(config_path))
    with plain_errors(f"{config_path}: "):
        file = _File.model_validate(content)
    with plain_errors(f"{config_path}: ", "selection."):
        settings = Settings.model_validate({"columns": file.columns} | file.selection)
    named = file.input.model_dump(exclude_none=True)
    inputs = {name: [paths] if isinstance(paths, str) else paths for name, paths in named.items()}
    return Config(path.parent, inputs, settings, file.output.dir)


def _read_toml(path: Path, shown_as: str) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"Cannot read the config file {shown_as}: {error.strerror}.") from None
    except RecursionError:
        raise ConfigError(f"{shown_as} nests its brackets too deeply to be a job's config.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{shown_as} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        message = f"{shown_as} is not valid TOML: {error}."
        is_about_an_escape = "\\" in str(error) or "hex" in str(error)
        if is_about_an_escape:
            message += " Write a path that has backslashes in single quotes."
        raise ConfigError(message) from None

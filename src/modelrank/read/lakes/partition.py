"""Narrows a Delta table to the partition that a folder stands for."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

import pyarrow as pa

from modelrank.core.errors import InputError
from modelrank.read.lakes.snapshot import LiveFile, Snapshot
from modelrank.read.locate.folder_columns import name_and_value


def partition_of(whole: Snapshot, location: str) -> Snapshot:
    """By the values in the log, since two writers can give one partition two folders."""
    files = whole.files
    for folder in _folders_below(whole.name, location):
        column, text = name_and_value(folder)
        if not all(column in live.constants for live in whole.files):
            raise InputError(f"{location} is no partition of its Delta table, which is not partitioned by {column!r}.")
        if files:
            value = _value_meant(whole, files, column, text)
            files = [live for live in files if live.constants[column] == value]
    return replace(whole, name=location, files=files)


def _value_meant(whole: Snapshot, files: Sequence[LiveFile], column: str, text: str | None) -> object:
    """The files in a folder say what its name means. Spark names a time in its local zone, and logs it in UTC."""
    logged = {live.constants[column] for live in files if (column, text) in _folder_values(whole.name, live)}
    if len(logged) > 1:
        raise InputError(
            f"In {whole.name}, the folder for {column} {text!r} holds {len(logged)} partitions: "
            f"{', '.join(sorted(map(str, logged)))}. Name one of them by its value, as in {column}=2026-01-31T02:00Z."
        )
    if logged:
        return logged.pop()
    dtype = whole.columns[column].type
    if text is None or not pa.types.is_timestamp(dtype):
        return pa.scalar(text, pa.string()).cast(dtype).as_py()
    moment = datetime.fromisoformat(text)
    if dtype.tz and not moment.tzinfo:
        raise InputError(
            f"{whole.name} has no live file in a folder for {column} {text!r}, so the zone of that time is unknown. "
            f"Give the zone, as in {column}=2026-01-31T02:00Z."
        )
    return moment


def _folder_values(root: str, live: LiveFile) -> list[tuple[str, str | None]]:
    return [name_and_value(folder) for folder in _folders_below(root, live.file.path)[:-1]]


def _folders_below(root: str, path: str) -> list[str]:
    return [folder for folder in path.removeprefix(root).split("/") if folder]

"""The columns that hive-partitioned paths keep in their folder names."""

import posixpath
from collections.abc import Sequence
from urllib.parse import unquote

from modelrank.core.files import File

NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"


def folder_columns(files: Sequence[File]) -> dict[File, dict[str, str | None]]:
    """As text. Folders above the data set say nothing of its rows: those that all files share, up to a plain one."""
    paths = [posixpath.normpath(file.path).split("/")[:-1] for file in files]
    shared = posixpath.commonprefix(paths)  # on lists it compares whole folders
    above = max((depth for depth, folder in enumerate(shared) if "=" not in folder), default=0)
    return {
        file: dict(name_and_value(folder) for folder in folders[above:] if "=" in folder)
        for file, folders in zip(files, paths, strict=True)
    }


def name_and_value(folder: str) -> tuple[str, str | None]:
    """`area=a%2Fb` gives ("area", "a/b")."""
    name, _, value = folder.partition("=")
    return unquote(name), None if value == NULL_FOLDER else unquote(value)

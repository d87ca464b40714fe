"""Lists the data files behind a path, folder, glob or S3 prefix. One set of rules serves disk and S3."""

import logging
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

from modelrank.model import limits
from modelrank.model.errors import ConfigError, InputError
from modelrank.model.layout import is_published, refuse_nul
from modelrank.model.result import File
from modelrank.read.formats import format_of
from modelrank.read.storage import S3, exists, reading, walk

log = logging.getLogger(__name__)

_NOTE_SUFFIXES = (".md", ".rst", ".log", ".json", ".toml", ".yaml", ".yml", ".ini", ".html", ".pdf", ".png")
_SCRIPT_SUFFIXES = (".py", ".r", ".sql", ".sh", ".ipynb")
_CREDENTIALS = re.compile(r"://([^/]*@|[^/]*:.*@)|\?.*(signature|credential|token|key)\w*=", re.IGNORECASE)
_WILDCARD = re.compile(r"[*?\[]")


def list_files(location: str, *, quiet: bool = False) -> list[File]:
    """The data files at `location`, sorted. What a folder holds besides is either a known marker or reported."""
    refuse_nul(location)
    if "://" in location and _CREDENTIALS.search(location):
        raise ConfigError("An input URL must not hold credentials. Set them in the usual AWS settings instead.")
    if "://" in location and not location.startswith(S3):
        raise ConfigError(f"Input must be a local path or an s3:// URL, not {location.split('://')[0]}://.")
    if not location.startswith(S3):
        location = str(Path(os.path.expanduser(location)).absolute())  # noqa: PTH111 - Path's raises on ~typo
        if is_published(Path(location)):
            raise ConfigError(f"{location} is modelrank's own output, not a residual table.")
    files = []
    with reading(location):
        for file in _data_files(location.rstrip("/"), quiet):
            files.append(file)
            limits.FILES.enforce(len(files), location)
    if not files:
        raise InputError(f"{location} holds no data files: it is empty, or nothing matches it.")
    return sorted(files, key=lambda file: file.path)


def folder_columns(files: Sequence[File]) -> dict[File, dict[str, str | None]]:
    """The columns that hive-partitioned paths keep in their folder names, as text.

    Folders above the data set say nothing about its rows: those that all files share, up to the last plain one.
    """
    paths = [os.path.normpath(file.path).split("/")[:-1] for file in files]
    shared = os.path.commonprefix(paths)  # noqa: RUF071 - on lists it compares whole folders
    above = max((depth for depth, folder in enumerate(shared) if "=" not in folder), default=0)
    return {
        file: {
            unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            for name, value in (folder.split("=", 1) for folder in folders[above:] if "=" in folder)
        }
        for file, folders in zip(files, paths, strict=True)
    }


def _data_files(location: str, quiet: bool) -> Iterator[File]:
    root = location
    # What exists is taken literally, so brackets in a real folder's name are not a pattern.
    while _WILDCARD.search(root) and not exists(root):
        root = root.rpartition("/")[0]
    pattern = location[len(root) + 1 :]
    wanted, may_lead_there = _matcher([pattern, f"{pattern}/**"]), _matcher(_leading_parts(pattern))

    def is_worth_entering(folder: str) -> bool:
        below, name = folder[len(root) + 1 :], folder.rpartition("/")[2]
        if name in ("_delta_log", ".hoodie"):
            raise InputError(
                f"{root} holds a Delta or Hudi table, whose folder keeps deleted rows too. "
                "Read it with that format's library and pass the frame, or export it as Parquet."
            )
        return not _is_scratch(name) and (wanted(below) or may_lead_there(below))

    for folder, has_folders, files in walk(root, is_worth_entering):
        is_bare = not has_folders and all(_is_marker(file.name) for file in files)
        if is_bare and "=" in folder.rpartition("/")[2] and wanted(folder[len(root) + 1 :]):
            raise InputError(f"The partition {folder} holds no data. Write it again, or remove it if none is due.")
        for file in files:
            if file.path == root or (wanted(file.path[len(root) + 1 :]) and _is_data(file, quiet)):
                yield file


def _matcher(patterns: list[str]) -> Callable[[str], bool]:
    if not patterns[0]:
        return lambda _: True
    from wcmatch import glob

    return glob.compile(patterns, flags=glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX).match


def _leading_parts(pattern: str) -> list[str]:
    return [pattern[: slash.start()] for slash in re.finditer("/|$", pattern)]


def _is_scratch(folder: str) -> bool:
    return folder in ("_temporary", "_spark_metadata", "__MACOSX") or (folder.startswith(".") and "=" not in folder)


def _is_marker(name: str) -> bool:
    if name.startswith(("._", "~$")) or name.endswith((".crc", "_$folder$")):
        return True
    return name.startswith((".", "_")) and not format_of(name)


def _is_data(file: File, quiet: bool) -> bool:
    if _is_marker(file.name) or is_published(Path(file.path)):
        return False
    name = file.name.lower()
    is_readme = name.startswith("readme") and name.endswith(("readme", ".txt"))
    is_other = name.startswith(".") or is_readme or name.endswith(_NOTE_SUFFIXES + _SCRIPT_SUFFIXES)
    if is_other and not quiet:
        log.warning("Not read, since it is hidden or no table: %s", file.path)
    return not is_other

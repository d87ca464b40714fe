"""Lists the data files behind a path, folder, glob or S3 prefix. One set of rules serves disk and S3."""

import logging
import re
from collections.abc import Callable, Iterator

from modelrank.core.errors import ConfigError, InputError
from modelrank.core.files import File
from modelrank.core.limits import Limit
from modelrank.core.locations import S3
from modelrank.read.locate.file_kinds import format_of
from modelrank.read.locate.managed import Surroundings, refuse_ducklake
from modelrank.read.locate.storage import entries_below, reading, with_etags

log = logging.getLogger(__name__)

_NOTE_SUFFIXES = (".md", ".rst", ".log", ".json", ".toml", ".yaml", ".yml", ".ini", ".html", ".pdf", ".png")
_SCRIPT_SUFFIXES = (".py", ".r", ".sql", ".sh", ".ipynb")
_WILDCARD = re.compile(r"[*?\[]")


def list_files(location: str, around: Surroundings, limit: Limit, *, quiet: bool = False) -> list[File]:
    """The data files at a plain location, sorted. What a folder holds besides is either a known marker or reported."""
    if around.is_own_output(location):
        raise ConfigError(f"{location} is modelrank's own output, not a residual table.")
    files = []
    with reading(location):
        for file in _data_files(location, around, quiet):
            refuse_ducklake(file.path)
            files.append(file)
            limit.enforce(len(files), location)
    if not files:
        raise InputError(f"{location} holds no data files: it is empty, or nothing matches it.")
    return sorted(with_etags(files) if location.startswith(S3) else files, key=lambda file: file.path)


def _data_files(location: str, around: Surroundings, quiet: bool) -> Iterator[File]:
    root = location
    # What exists is taken literally, so brackets in a real folder's name are not a pattern.
    while _WILDCARD.search(root) and not around.exists(root):
        root = root.rpartition("/")[0]
    if root == S3[:-1]:
        raise ConfigError(f"{location} must name one bucket.")
    pattern, start = location[len(root) + 1 :], len(root) + 1
    wanted, may_lead_there = _matcher([pattern, f"{pattern}/**"]), _matcher(_leading_parts(pattern))
    entries_of, pending = entries_below(root or "/"), [root or "/"]
    while pending:
        entries = entries_of(folder := pending.pop())
        folders = {each: each.rpartition("/")[2] for each in entries.folders}
        entered = [
            each
            for each, name in folders.items()
            if not _is_scratch(name) and (wanted(each[start:]) or may_lead_there(each[start:]))
        ]
        files = [
            file
            for file in entries.files
            if file.path == root or (wanted(file.path[start:]) and _is_data(file, around, quiet))
        ]
        # No lake keeps its rows as text, so a models table may lie beside them.
        leads_to_rows = {*entered, *(file.path for file in files if format_of(file.name) != "text")}
        if leads_to_rows or (folder == root and not files):
            around.refuse_lake_at(folder, folders.values())
            for path in [folder] * (folder == root) + [link for link in entries.links if link in leads_to_rows]:
                around.refuse_lake_above(path)
        is_bare = not entered and all(_is_marker(file.name) for file in entries.files)
        if is_bare and "=" in folder.rpartition("/")[2] and wanted(folder[start:]):
            raise InputError(f"The partition {folder} holds no data. Write it again, or remove it if none is due.")
        pending += entered
        yield from files


def _matcher(patterns: list[str]) -> Callable[[str], bool]:
    if not patterns[0]:
        return lambda _: True
    from wcmatch import glob

    return glob.compile(patterns, flags=glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX).match


def _leading_parts(pattern: str) -> list[str]:
    return [pattern[: slash.start()] for slash in re.finditer("/|$", pattern)]


def _is_scratch(folder: str) -> bool:
    return folder in ("_temporary", "__MACOSX") or (folder.startswith(".") and "=" not in folder)


def _is_marker(name: str) -> bool:
    if name.startswith(("._", "~$")) or name.endswith(".crc"):
        return True
    return name.startswith((".", "_")) and not format_of(name)


def _is_data(file: File, around: Surroundings, quiet: bool) -> bool:
    if _is_marker(file.name) or around.is_own_output(file.path):
        return False
    name = file.name.lower()
    is_readme = name.startswith("readme") and name.endswith(("readme", ".txt"))
    is_other = name.startswith(".") or is_readme or name.endswith(_NOTE_SUFFIXES + _SCRIPT_SUFFIXES)
    if is_other and not quiet:
        log.warning("Not read, since it is hidden or no table: %s", file.path)
    return not is_other
